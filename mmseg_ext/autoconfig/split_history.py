"""Record the split of each image between runs of `init`.

The record is in the user's state directory, because the data may be read-only, the
cache may be cleared, and a rerun may write its config anywhere.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from platformdirs import user_state_path

from ..errors import InputError
from ..io.outputs import write_atomically
from .grouping import SampleSummary


class SplitHistory:
    """The assignments of one image directory under one `val_fraction` and `seed`."""

    def __init__(self, image_directory: Path, val_fraction: float, seed: int) -> None:
        key = os.fsencode(f'{image_directory.resolve()} {val_fraction} {seed}')
        name = f'{hashlib.sha256(key).hexdigest()[:24]}.json'
        self.path = user_state_path('mmseg_ext') / 'splits' / name
        # Digests follow a renamed file, and names follow an edited one.
        self.by_digest: dict[str, str] = {}
        self.by_name: dict[str, str] = {}
        if os.path.isfile(self.path):
            try:
                self.by_digest, self.by_name = json.loads(self.path.read_bytes())
            except (ValueError, TypeError) as error:
                raise InputError(
                    f'Cannot read the split history {self.path} ({error}). Delete it '
                    'to start a new split.'
                ) from error

    def get_assignments(self, samples: Mapping[str, SampleSummary]) -> dict[str, str]:
        """Return the earlier split of each of `samples` that has one."""
        return {
            name: split
            for name, sample in samples.items()
            if (split := self.by_digest.get(sample.digest) or self.by_name.get(name))
        }

    def add_assignments(
        self, samples: Mapping[str, SampleSummary], assignments: Mapping[str, str]
    ) -> None:
        """Add the split of each of `samples`, by name and by digest."""
        self.by_name |= assignments
        self.by_digest |= {samples[n].digest: split for n, split in assignments.items()}

    def save_assignments(self) -> None:
        """Write the assignments to `path` atomically."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_text(json.dumps([self.by_digest, self.by_name]))

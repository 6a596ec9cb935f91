"""The config entry that adds a teacher to a training run."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch import Tensor, nn

from ...checkpoints.model_loading import load_model
from ...datasets.loading.collation import create_batch
from ...errors import InputError
from ...models.decode_heads.base import get_last_head
from ...models.introspection import unwrap_model
from ...models.segmentors.row_spans import require_known_rows
from ...runtime.transfer import move_to_device
from ...structures.batch import SampleMeta
from ..objectives.distillation import Distillation, DistillationObjective
from ..objectives.supervised import SupervisedObjective
from ..objectives.teacher import SegmentorTeacher


@HOOKS.register_module()
class DistillationHook(Hook):
    """Adds `loss_distill`, which draws a model's predictions towards a teacher's.

    The teacher is no part of the model, so checkpoints hold the student alone.

    Args:
        teacher: A checkpoint with the dataset's classes, or a shipped model's name.
        config, allow_imports: As for `load_model`.
    """

    def __init__(
        self,
        teacher: str,
        config: str | None = None,
        allow_imports: bool = False,
        temperature: float = 2.0,
        loss_weight: float = 1.0,
    ) -> None:
        if temperature <= 0 or loss_weight < 0:
            raise InputError(
                'DistillationHook requires temperature > 0 and loss_weight >= 0, '
                f'got {temperature} and {loss_weight}.'
            )
        self.teacher, self.config, self.allow_imports = teacher, config, allow_imports
        self.temperature, self.loss_weight = temperature, loss_weight
        self._forward_hooks = ExitStack()
        self._logits: Tensor | None = None

    def before_train(self, runner: Runner) -> None:
        student = unwrap_model(runner.model)
        self._teacher = self._load_teacher(next(student.parameters()).device)
        self._validate_classes(
            list(runner.train_dataloader.dataset.metainfo['classes'])
        )
        self._distillation = Distillation(
            self._teacher, self.temperature, self.loss_weight
        )
        loop = runner.train_loop
        if type(getattr(loop, 'objective', None)) is SupervisedObjective:
            loop.objective = DistillationObjective(student, self._distillation)
        else:
            # MMEngine's loops, and models with a custom loss, call the model itself.
            classifier = get_last_head(student).conv_seg
            for handle in (
                classifier.register_forward_hook(self._record_logits),
                student.register_forward_hook(self._add_loss, with_kwargs=True),
            ):
                self._forward_hooks.enter_context(handle)
        runner.logger.info(f'The teacher is {self.teacher}')

    def before_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None
    ) -> None:
        if 'metas' in data_batch:
            self._validate_rows(data_batch['metas'], data_batch['inputs'].shape[2])

    def after_train(self, runner: Runner) -> None:
        self._forward_hooks.close()

    def _load_teacher(self, device: torch.device) -> SegmentorTeacher:
        # Building the teacher draws random weights, and must not change the student's.
        with torch.random.fork_rng(devices=[]):
            try:
                model = load_model(self.teacher, 'cpu', self.allow_imports, self.config)
            except InputError as error:
                raise InputError(f"DistillationHook's teacher: {error}") from error
            return SegmentorTeacher(model, device)

    def _validate_classes(self, expected: list[str]) -> None:
        actual, count = self._teacher.classes, self._teacher.class_count
        if count != max(len(expected), 2) or (actual and actual != expected):
            raise InputError(
                f'The teacher {self.teacher} has {actual or f"{count} classes"}, and '
                f'the dataset has {expected}. Names and order must match. Train the '
                'teacher on this dataset first.'
            )

    def _validate_rows(self, metas: Sequence[SampleMeta], height: int) -> None:
        if self._teacher.is_row_aware:
            for meta in metas:
                require_known_rows(meta, height)

    def _record_logits(self, module: nn.Module, inputs: object, output: Tensor) -> None:
        self._logits = output if module.training else None

    def _add_loss(
        self,
        student: nn.Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        output: Any,
    ) -> Any:
        logits, self._logits = self._logits, None
        arguments = dict(zip(('inputs', 'data_samples', 'mode'), args, strict=False))
        arguments |= kwargs
        if arguments.get('mode') != 'loss':
            return output
        if logits is None:
            raise InputError(
                "DistillationHook reads the output of the head's conv_seg, which "
                f'{type(get_last_head(student)).__name__} did not call. '
                'Use another head.'
            )
        images = arguments['inputs']
        metas = [sample.metainfo for sample in arguments['data_samples']]
        self._validate_rows(metas, images.shape[2])
        batch = move_to_device(create_batch(images, {}, metas), images.device)
        return output | self._distillation.compute_term(student, logits, images, batch)

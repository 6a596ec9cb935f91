"""Run torchrun, but exit with code 143 after SIGTERM. torchrun itself exits with 1."""

import signal
import sys

from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main

SIGTERM_EXIT_CODE = 128 + signal.SIGTERM

if __name__ == '__main__':
    try:
        main()
    except SignalException as error:
        sys.exit(128 + error.sigval)
    except ChildFailedError as error:
        # The signal went to a worker, or to another node.
        if error.get_first_failure()[1].exitcode == SIGTERM_EXIT_CODE:
            sys.exit(SIGTERM_EXIT_CODE)
        raise

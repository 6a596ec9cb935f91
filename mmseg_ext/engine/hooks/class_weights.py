"""Weight the loss by the class frequencies of the training set."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ...datasets.validation.class_statistics import count_class_pixels
from ...errors import InputError
from ...models.losses import WeightedCrossEntropyLoss
from ...models.losses.class_weights import compute_class_weights


@HOOKS.register_module()
class ClassWeightHook(Hook):
    """Set ENet's class weights on each `WeightedCrossEntropyLoss` that has none.

    A class's weight is 1 / ln(offset + p), where p is its fraction of the labeled
    pixels in the training set.

    Args:
        offset: Bounds the weights by 1 / ln(offset). None disables the hook.
    """

    def __init__(self, offset: float | None = 1.02) -> None:
        if offset is not None and offset <= 1:
            raise InputError(
                f'ClassWeightHook offset must be greater than 1, got {offset}.'
            )
        self.offset = offset

    def before_train(self, runner: Runner) -> None:
        losses = [
            module
            for module in runner.model.modules()
            if isinstance(module, WeightedCrossEntropyLoss)
            and module.class_weight is None
        ]
        if self.offset is None or not losses:
            return
        dataset = runner.train_dataloader.dataset
        pixel_counts = count_class_pixels(dataset)
        if not pixel_counts.any():
            raise InputError(
                'The training set has no labeled pixel. Check '
                'train_dataloader.dataset.data_prefix.seg_map_path.'
            )
        weights = compute_class_weights(pixel_counts, self.offset)
        for loss in losses:
            loss.class_weight = weights.to(next(runner.model.parameters()).device)
        pairs = zip(dataset.metainfo['classes'], weights.tolist(), strict=True)
        summary = ', '.join(f'{name} {weight:.1f}' for name, weight in pairs)
        runner.logger.info(f'Class weights: {summary}')

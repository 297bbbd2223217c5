"""The models and losses of Brochu Dufour et al. (arXiv:2404.17745), under their names, as sets of options."""

from typing import Any, Literal, NamedTuple

Stage = Literal[
    "lstm",
    "bilstm",
    "projection",
    "positions",
    "attention",
    "skipped_attention",
    "weighted_attention",
    "transformer",
    "snail",
    "snail_blocks",
]
HeadKind = Literal["linear", "mlp", "regularised", "split"]
GlobalOutput = Literal[
    "none", "head", "attention", "attention_global_keys", "transformer", "transformer_global_keys"
]
Init = Literal["torch", "he"]


class Parts(NamedTuple):
    core: tuple[Stage, ...]
    head: HeadKind = "regularised"
    global_output: GlobalOutput = "none"
    coord_conv: bool = False
    init: Init = "torch"


MODELS = {
    "DeepVO": Parts(("lstm",), "linear", init="he"),
    "MagicVO": Parts(("bilstm",), "mlp", init="he"),
    "SelfAttentionVO": Parts(("bilstm", "attention")),
    "NoSelfAttentionVO": Parts(("bilstm",)),
    "CoordConvDeepVO": Parts(("lstm",), "linear", coord_conv=True, init="he"),
    "CoordConvSelfAttentionVO": Parts(("bilstm", "attention"), coord_conv=True),
    "SimpleSelfAttentionVO": Parts(("projection", "attention")),
    "PositionalSimpleSelfAttentionVO": Parts(("projection", "positions", "attention")),
    "SkippedSelfAttention": Parts(("bilstm", "skipped_attention")),
    "WeightedSelfAttentionVO": Parts(("bilstm", "weighted_attention")),
    "SplitSelfAttentionVO": Parts(("bilstm", "attention"), "split"),
    "SelfAttentionVO_GlobRelOutput": Parts(("bilstm", "attention"), global_output="head"),
    "GlobalRelativeSelfAttentionVO": Parts(("bilstm",), global_output="attention"),
    "GlobalRelativeSelfAttentionVO_globXasKeyVal": Parts(("bilstm",), global_output="attention_global_keys"),
    "GlobalRelativeTransformerVO": Parts(("bilstm",), global_output="transformer"),
    "GlobalRelativeTransformerVO_globXAsKeyVal": Parts(("bilstm",), global_output="transformer_global_keys"),
    "SnailSelfAttentionVO": Parts(("bilstm", "snail"), "mlp"),
    "SnailVO": Parts(("snail_blocks",)),
    "StackedSelfAttentionVO": Parts(("bilstm", "positions", "transformer")),
}

# Each has these terms at weight 1.
LOSSES = {
    "BatchSegmentMSELoss": ("steps",),
    "RMSELoss": ("rmse",),
    "EulerGlobalMSELoss": ("poses",),
    "EulerToMatrixGlobalMSELoss": ("matrices",),
    "EulerGlobalRelativeMSELoss": ("steps", "poses"),
    "EulerSeparateGlobalRelativeMSELoss": ("steps", "global_output"),
    "TemporalGeometricConsistencyLoss": ("steps", "spans"),
    "GlobalRelativeTemporalGeometricConsistencyLoss": ("steps", "global_output", "spans"),
    "LoopLoss": ("loop",),
    "LoopedBatchSegmentMSELoss": ("steps", "loop"),
    "LoopedEulerGlobalRelativeMSELoss": ("steps", "poses", "loop"),
    "LoopedTemporalGeometricConsistencyLoss": ("steps", "spans", "loop"),
    "ATELoss": ("distances",),
}

ModelName: Any = Literal[*MODELS]
LossName: Any = Literal[*LOSSES]

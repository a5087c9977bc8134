from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule

from ._batch import free_batch, is_frozen


class FrozenBatch(Rule):
    """`--dynamic-batch` frees a batch size that was frozen at export.

    Renaming the input's first axis is not enough, since the size is also in Reshape, Resize and
    Expand constants, class tokens and initial states. The fix follows the batch through the graph
    and repairs each of those, also in a model whose input was already renamed by hand. It is
    verified against the original run on one batch at a time, so a model that mixes its samples
    is refused.
    """

    id = "frozen-batch"
    source = "github.com/NVIDIA/TensorRT/issues/3405"
    serves = ("dynamic_batch",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dynamic_batch" in context.requests and is_frozen(model):
            yield self.note(
                model.inputs,
                "The batch size is frozen.",
                "Export again with a dynamic batch axis.",
                Fix.interface(
                    "free the batch size",
                    partial(free_batch, model),
                    flag="--dynamic-batch",
                    requested=True,
                ),
            )

    flagged = (
        Example(
            """
            classifier (float[1,3,4,4] x) => (float[1,5] y)
                <int64[2] flat = {1,-1}, float[48,5] w> {
                features = Reshape(x, flat)
                y = MatMul(features, w)
            }""",
            options={"dynamic_batch": True},
        ),
        Example(
            """
            class_token (float[1,4,6] x) => (float[1,5,6] y)
                <float[1,1,6] token, int64[3] heads = {5,2,3}, int64[3] back = {5,1,6}> {
                tokens = Concat<axis=1>(token, x)
                first = Transpose<perm=[1,0,2]>(tokens)
                split = Reshape(first, heads)
                soft = Softmax(split)
                joined = Reshape(soft, back)
                y = Transpose<perm=[1,0,2]>(joined)
            }""",
            options={"dynamic_batch": True},
        ),
        Example(
            """
            renamed_by_hand (float[N,3,4,4] x) => (float[N,192] y)
                <int64[4] size = {1,3,8,8}, int64[2] flat = {1,192}> {
                large = Resize(x, , , size)
                y = Reshape(large, flat)
            }""",
            options={"dynamic_batch": True},
        ),
    )
    near_misses = (
        Example(
            """
            already_free (float[N,3,4] x) => (float[N,12] y) <int64[2] flat = {-1,12}> {
                y = Reshape(x, flat)
            }""",
            options={"dynamic_batch": True},
        ),
    )

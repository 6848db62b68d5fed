"""The race of stochastic gradient descent: the same number of passes, to no worse an objective."""

from dataclasses import replace

from benchmarks.contenders import Contender, load
from benchmarks.datasets import Maker
from benchmarks.task import Answer, Task, Workload, fitted

PASSES = 5


def _task(maker: Maker) -> Task:
    # The robust races' data, whose noise has heavy tails, under squared loss.
    task = maker.task("huber", maker.dense(200_000, 20))
    return replace(task, family="gaussian", alphas=[1e-4])


def _passes(name: str) -> Contender:
    def solve(task: Task, _: None) -> Answer:
        model = load(name)(alpha=task.alphas[0], max_iter=PASSES, tol=None, random_state=0)
        return fitted(model.fit(task.X, task.y, sample_weight=task.weights))

    return Contender(solve)


WORKLOADS = {
    "sgd": Workload(
        _task,
        2,
        _passes("gramian.SGDRegressor"),
        {"scikit-learn": _passes("sklearn.linear_model.SGDRegressor")},
        slack=None,
    )
}

"""A linear programme, put together in blocks and maximised by HiGHS."""

import numpy as np
from numpy.typing import ArrayLike

_MOST_BRANCHINGS = 60  # limits count steps and not seconds, so the input alone decides the result
_MOST_PIVOTS = 20_000
_GAP = 0.01


class Programme:
    """Variables are at least 0. Rows without terms are left out."""

    def __init__(self) -> None:
        self._gains: list[float] = []
        self._binary: list[bool] = []
        self._bounds: list[np.ndarray] = []
        self._terms: list[list[np.ndarray]] = []
        self._rows = 0

    def variables(self, gains: ArrayLike, binary: bool = False) -> np.ndarray:
        first = len(self._gains)
        self._gains += np.ravel(gains).tolist()
        self._binary += [binary] * (len(self._gains) - first)
        return np.arange(first, len(self._gains))

    def rows(self, count: int, at_most: float, at_least: float = -np.inf) -> np.ndarray:
        self._bounds.append(np.tile([at_least, at_most], (count, 1)))
        self._rows += count
        return np.arange(self._rows - count, self._rows)

    def add(self, rows: ArrayLike, variables: ArrayLike, factors: ArrayLike) -> None:
        self._terms.append([a.ravel() for a in np.broadcast_arrays(rows, variables, factors)])

    def maximise(self) -> tuple[np.ndarray, bool]:
        """The variables, all 0 if nothing was found, and whether they are proven best."""
        import highspy

        rows, columns, factors = map(np.concatenate, zip(*self._terms, strict=True))
        used, rows = np.unique(rows, return_inverse=True)
        cells, where = np.unique(columns * len(used) + rows, return_inverse=True)
        count = len(self._gains)
        lp = highspy.HighsLp()
        lp.num_col_, lp.num_row_, lp.sense_ = count, len(used), highspy.ObjSense.kMaximize
        lp.col_cost_, lp.col_lower_ = np.array(self._gains), [0.0] * count
        lp.col_upper_ = np.where(self._binary, 1, np.inf).tolist()
        lp.row_lower_, lp.row_upper_ = np.concatenate(self._bounds)[used].T.tolist()
        lp.a_matrix_.start_ = np.searchsorted(cells // len(used), range(count + 1)).tolist()
        lp.a_matrix_.index_ = (cells % len(used)).tolist()
        lp.a_matrix_.value_ = np.bincount(where, factors).tolist()
        if any(self._binary):
            lp.integrality_ = [highspy.HighsVarType(int(binary)) for binary in self._binary]

        highs = highspy.Highs()  # type: ignore[no-untyped-call]
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 1)
        highs.setOptionValue("mip_max_nodes", _MOST_BRANCHINGS)
        highs.setOptionValue("mip_rel_gap", _GAP)
        # These would take most of the time, outside the limit on branchings.
        for extra in ("mip_heuristic_run_rins", "mip_heuristic_run_rens", "mip_allow_restart"):
            highs.setOptionValue(extra, False)
        highs.setOptionValue("mip_pscost_minreliable", 0)
        highs.setOptionValue("simplex_iteration_limit", _MOST_PIVOTS)
        highs.setOptionValue("simplex_strategy", 4)  # primal: wherever it stops is feasible
        highs.passModel(lp)
        highs.run()
        if highs.getInfo().primal_solution_status != int(highspy.kSolutionStatusFeasible):
            return np.zeros(count), False
        proven = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return np.array(highs.getSolution().col_value), proven

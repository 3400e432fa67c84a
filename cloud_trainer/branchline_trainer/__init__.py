"""Makes bundles: cuts models into branches, and trains new ones."""

from branchline_trainer.splitting import SplitResult, split

__all__ = ["SplitResult", "split"]

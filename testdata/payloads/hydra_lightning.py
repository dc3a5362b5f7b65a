"""Lightning under Hydra: eight steps, with a save in out/ after every second one.

+ckpt_path=PATH  resume from this save
+crash_at=STEP   fail after this step, once
+wait_at=STEP    after this step, write the Slurm job's id into the file "waiting" and idle, once
"""

import os
import time
from pathlib import Path

import hydra
from omegaconf import DictConfig


@hydra.main(version_base=None, config_path=None)
def main(config: DictConfig) -> None:
    # These take seconds, which a start with arguments that Hydra refuses need not spend.
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=0.1)

        def on_train_start(self) -> None:
            print(f"training starts at step {self.global_step}", flush=True)

        def training_step(self, batch: torch.Tensor, _index: int) -> torch.Tensor:
            crashed, waiting = Path("crashed"), Path("waiting")
            if self.global_step == config.get("crash_at") and not crashed.exists():
                crashed.touch()
                raise RuntimeError("a crash that was asked for")
            if self.global_step == config.get("wait_at") and not waiting.exists():
                waiting.write_text(os.environ["SLURM_JOB_ID"] + "\n")
                time.sleep(3600)
            return self.layer(batch).square().mean()

    trainer = lightning.Trainer(max_steps=8, default_root_dir="out", logger=False, enable_progress_bar=False, accelerator="cpu")
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)), ckpt_path=config.get("ckpt_path"))


if __name__ == "__main__":
    main()

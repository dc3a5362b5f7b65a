#!/bin/bash
#SBATCH --job-name=best
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
# As good as a hand-written script gets. torchrun restarts crashed workers, each start looks for the newest complete
# save, and a signal leads to a save and a requeue. Usage: sbatch best.sbatch PAYLOAD OUTPUT_DIR [ARG ...]
export OMP_NUM_THREADS=1 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1 OUTPUT_DIR=$2
payload=$1
shift 2

trap 'scancel --signal=TERM "$SLURM_JOB_ID.0"' USR1
trap : TERM

# shellcheck disable=SC2016
srun --kill-on-bad-exit torchrun --nnodes=2 --nproc-per-node=1 --max-restarts=100 --rdzv-backend=c10d \
	--rdzv-id="$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}" --rdzv-endpoint="$SLURMD_NODENAME:$((20000 + SLURM_JOB_ID % 10000))" \
	--no-python bash -c '
		marker=$(printf "%s\n" "$OUTPUT_DIR"/checkpoint-*/trainer_state.json | sort -V | tail -n1)
		[[ ! -e $marker ]] || set -- "$@" --resume_from_checkpoint "${marker%/*}"
		exec python "$@"' bash "$payload" --output_dir "$OUTPUT_DIR" "$@" &
while [[ -n $(jobs -rp) ]]; do wait; done
[[ -e $OUTPUT_DIR/final.json ]] || scontrol requeue "$SLURM_JOB_ID"

#!/bin/bash
#SBATCH --job-name=steered
#SBATCH --time=02:00:00
#SBATCH --array=0-1
#SBATCH --chdir=/home/user/work
#SBATCH --open-mode=append
#SBATCH --no-requeue
#SBATCH --hold

# Rendered by dispatch: edit the job file, not this script. Each section is handed
# to the supervisor on a file descriptor, and runs only when there is work to do.

# What the placeholders stand for. The array index picks one point of a sweep.
exec 3<<'VALUES'
var lr 2e-3
sweep seed 1 2
VALUES

# The environment.
exec 4<<'ENV'
export A=b
ENV

# The command and its arguments. No shell expands them.
exec 5<<'COMMAND'
echo '{{lr}}' '{{seed}}'
COMMAND

# "dispatch submit" passes its own copy of the binary, and the run's identity.
exec "${1:-dispatch}" supervise \
  --name=steered --workdir=/home/user/work \
  --arg=--extra \
  --values=fd:3 --env=fd:4 --command=fd:5 \
  "${@:2}"

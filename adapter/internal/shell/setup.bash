# shellcheck shell=bash
# Runs before a job's setup, in the same shell. Descriptor 5 leads to dispatch, and takes NUL-ended fields.
exec {__dispatch_fd}>&5 5>&-

__dispatch_limits() {
	local flag
	printf 'umask %s; ' "$(umask)"
	for flag in c d f l n s t u v; do
		printf 'ulimit -S -%s %s; ' "$flag" "$(ulimit -S "-$flag")"
	done
}

# The insides of conda, module and rc files are not written for errexit. So it is off from a failure in
# a function or sourced file until setup's own next command, which sees only what they return.
__dispatch_failed() {
	if ((BASH_SUBSHELL > 0)); then
		return
	elif ((${#FUNCNAME[@]} > 1)); then
		if [[ $- == *e* ]]; then
			set +e
			__dispatch_lenient=(yes)
		fi
	elif [[ $- == *e* || ${#__dispatch_lenient[@]} != 0 ]]; then
		printf 'failed\0%s\0' "$2" >&"$__dispatch_fd"
		exit "$1"
	fi
}

# Exports what set -a missed because setup, or a file that it sourced, turned it off. A value that is
# too long for the environment stays behind, since no program could start with it.
__dispatch_export() {
	local __dispatch_name __dispatch_value
	for __dispatch_name in $(compgen -v); do
		case $__dispatch_name in
		_ | BASHOPTS | BASHPID | BASH_* | EPOCHREALTIME | EPOCHSECONDS | FUNCNAME | HISTCMD | LINENO | RANDOM | SECONDS | SHELLOPTS | SRANDOM | __dispatch_*) continue ;;
		esac
		__dispatch_value=${!__dispatch_name-}
		if [[ ${__dispatch_first[$__dispatch_name]} != "=$__dispatch_value" ]] && ((${#__dispatch_value} < 130000)); then
			export "${__dispatch_name?}"
		fi
	done
	for __dispatch_name in $(compgen -A function); do
		[[ $__dispatch_name == __dispatch_* ]] || export -f "${__dispatch_name?}"
	done
} 2>/dev/null

# Its own variables have a prefix, since they would hide setup's of the same name.
__dispatch_done() {
	local __dispatch_name __dispatch_last_limits
	__dispatch_last_limits=$(__dispatch_limits)
	[[ $__dispatch_last_limits == "$__dispatch_first_limits" ]] && __dispatch_last_limits=
	printf 'done\0%s\0%s\0%s\0' "$PWD" "$__dispatch_last_limits" "$1"
	for __dispatch_name in $(compgen -A arrayvar); do
		case $__dispatch_name in
		BASH_* | COMP_* | COMPREPLY | DIRSTACK | FUNCNAME | GROUPS | PIPESTATUS | __dispatch_*) ;;
		*) declare -p "$__dispatch_name" ;;
		esac
	done
	printf '\0'
	__dispatch_export
	/usr/bin/env -0 && printf '\0'
} >&"$__dispatch_fd"

declare -A __dispatch_first
for __dispatch_name in $(compgen -v); do
	__dispatch_first[$__dispatch_name]="=${!__dispatch_name-}"
done
__dispatch_first_limits=$(__dispatch_limits)
__dispatch_lenient=()
trap '__dispatch_failed "$?" "$LINENO"' ERR
trap 'if [[ ${#__dispatch_lenient[@]} != 0 && ${#FUNCNAME[@]} == 0 ]]; then set -e; __dispatch_lenient=(); fi' DEBUG
set -aeE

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

# Notes the variables as they are, so that those that change can be told.
__dispatch_remember() {
	local IFS=$'\n' __dispatch_name
	for __dispatch_name in $(compgen -v); do
		[[ $__dispatch_name == __dispatch_* ]] || __dispatch_first[$__dispatch_name]="=${!__dispatch_name-}"
	done
}

# Notes the names in a command such as export -n. It gets the text before expansion, and follows only $name.
__dispatch_hide() {
	local IFS=$' \t\n' __dispatch_word __dispatch_words
	read -ra __dispatch_words <<<"${1//[\"\'\{\}]/}"
	for __dispatch_word in "${__dispatch_words[@]}"; do
		if [[ $__dispatch_word == \$[A-Za-z_]* && ${__dispatch_word:1} != *[^A-Za-z0-9_]* ]]; then
			__dispatch_word=${__dispatch_word:1}
			__dispatch_word=${!__dispatch_word-}
		fi
		__dispatch_hidden+=("${__dispatch_word%%=*}")
	done
}

# Runs before each of setup's own commands. Any command in it changes $_, so it mostly runs none.
# shellcheck disable=SC2016
__dispatch_before='{
if [[ ${#__dispatch_lenient[@]} != 0 && ${#FUNCNAME[@]} == 0 ]]; then set -e; __dispatch_lenient=(); fi
if [[ ${#__dispatch_off[@]} != 0 ]]; then ((1))
elif [[ $- != *a* ]]; then __dispatch_off=(yes)
elif [[ $BASH_COMMAND == "set +"*a* ]]; then __dispatch_remember; fi
case $BASH_COMMAND in "export -n"* | "export -fn "* | "declare +x "* | "typeset +x "*) __dispatch_hide "$BASH_COMMAND" ;; esac
} 2>/dev/null'

# Takes the bytes of $2 from the room that is left, unless they are more than that or than $1.
__dispatch_fits() {
	local LC_ALL=C
	((${#2} <= $1 && ${#2} <= __dispatch_room)) && ((__dispatch_room -= ${#2}, 1))
}

# Exports what set -a missed because setup, or a file that it sourced, turned it off. No program can start
# with too large an environment, so there is only so much room, and what is short gets it first.
__dispatch_export() {
	((${#__dispatch_off[@]} > 0)) || return 0
	local __dispatch_name __dispatch_value __dispatch_most __dispatch_skip __dispatch_room=130000
	for __dispatch_most in 4096 "$__dispatch_room"; do
		__dispatch_skip=" ${__dispatch_hidden[*]} $(compgen -e) "
		for __dispatch_name in $(compgen -v); do
			case $__dispatch_name in
			_ | BASHOPTS | BASHPID | BASH_* | EPOCHREALTIME | EPOCHSECONDS | FUNCNAME | HISTCMD | IFS | LINENO | RANDOM | SECONDS | SHELLOPTS | SRANDOM | __dispatch_*) continue ;;
			esac
			__dispatch_value="=${!__dispatch_name-}"
			if [[ $__dispatch_skip != *[[:space:]]"$__dispatch_name"[[:space:]]* && ${__dispatch_first[$__dispatch_name]} != "$__dispatch_value" ]]; then
				__dispatch_fits "$__dispatch_most" "$__dispatch_name$__dispatch_value" && export "${__dispatch_name?}"
			fi
		done
		__dispatch_skip=" ${__dispatch_hidden[*]} "
		while read -r _ __dispatch_value __dispatch_name; do
			if [[ $__dispatch_value != *x* && $__dispatch_name != __dispatch_* && $__dispatch_skip != *" $__dispatch_name "* ]]; then
				__dispatch_fits "$__dispatch_most" "$(declare -f "$__dispatch_name")" && export -f "${__dispatch_name?}"
			fi
		done <<<"$(declare -F)"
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
__dispatch_remember
__dispatch_first_limits=$(__dispatch_limits)
__dispatch_lenient=() __dispatch_off=() __dispatch_hidden=()
trap '__dispatch_failed "$?" "$LINENO"' ERR
set -aeE
# shellcheck disable=SC2064
trap "$__dispatch_before" DEBUG

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # the other parts use the variables
# The command line.

usage() {
	cat <<-'END'
	usage: scripts/lab run [OPTION...] (--script FILE | -- COMMAND...)
	       scripts/lab shell [OPTION...]    a prompt in the guest
	       scripts/lab build [OPTION...]    build what is stale, and boot nothing
	       scripts/lab exec -- COMMAND...   run a command in the build root; --kernel sets KDIR
	       scripts/lab cached [--kernel K]  succeed if that kernel is in the cache; build nothing
	       scripts/lab update               move to Debian's newest kernel of the series
	       scripts/lab clean                remove the build output of this and of deleted checkouts

	  --kernel stock|debug  Debian's kernel, or one with KASAN and lockdep (stock)
	  --linux 7.3|7.2       the kernel's series (7.3, or $ACCORD_LAB_LINUX)
	  --fabric roce|ib      rxe on a bridge, or ibdevsim with OpenSM (roce)
	  --nodes N             network namespaces node1 to nodeN, 0 to 31 (2)
	  --timeout S           fail if the command runs longer; 0 for no limit (1200; debug: 3600)
	  --share DIR           make the host's DIR writable in the guest, at /mnt/share
	  --link DIR --side I   join two guests by sockets in DIR; this one has only node I, 1 or 2
	  --append WORDS        add to the kernel's command line
	  --with PACKAGE,...    add these Debian packages to the lab's root first
	  --kvm                 use KVM instead of emulation
	END
}

bad_usage() {
	say "$1"
	say "try: scripts/lab --help"
	exit 2
}

# set_option OPTION VALUE
set_option() {
	case $1 in
	--kernel)
		[[ $2 =~ ^(stock|debug)$ ]] || bad_usage "--kernel is stock or debug, not '$2'"
		FLAVOUR=$2
		;;
	--linux)
		[[ $2 =~ ^7\.[23]$ ]] || bad_usage "--linux is 7.3 or 7.2, not '$2'"
		SERIES=$2
		;;
	--fabric)
		[[ $2 =~ ^(roce|ib)$ ]] || bad_usage "--fabric is roce or ib, not '$2'"
		FABRIC=$2
		;;
	--nodes)
		[[ $2 =~ ^([12]?[0-9]|3[01])$ ]] || bad_usage "--nodes is a number from 0 to 31, not '$2'"
		NODES=$2
		;;
	--timeout)
		[[ $2 =~ ^(0|[1-9][0-9]{0,6})$ ]] || bad_usage "--timeout is in whole seconds, not '$2'"
		TIMEOUT=$2
		;;
	--side)
		[[ $2 =~ ^[12]$ ]] || bad_usage "--side is 1 or 2, not '$2'"
		SIDE=$2
		;;
	--with)
		[[ $2 =~ ^[a-z0-9][a-z0-9+.-]*(,[a-z0-9][a-z0-9+.-]*)*$ ]] ||
			bad_usage "--with takes package names with commas between, not '$2'"
		WITH+=" ${2//,/ }"
		;;
	--append)
		APPEND+=" $2"
		;;
	--script)
		[[ -r $2 && ! -d $2 ]] || bad_usage "--script: cannot read '$2'"
		SCRIPT=$2
		;;
	--share | --link)
		[[ -d $2 && -w $2 ]] || bad_usage "$1: '$2' is not a writable directory"
		if [[ $1 == --share ]]; then SHARE=$(realpath "$2"); else LINK=$(realpath "$2"); fi
		;;
	esac
}

check_options() {
	case $ACTION in
	run)
		[[ $SCRIPT || ${#COMMAND[@]} -gt 0 ]] || bad_usage "run needs --script FILE or -- COMMAND"
		[[ ! $SCRIPT || ${#COMMAND[@]} -eq 0 ]] || bad_usage "give --script or a command, not both"
		;;
	exec)
		((${#COMMAND[@]})) || bad_usage "exec needs -- COMMAND"
		;;
	*)
		[[ ! $SCRIPT && ${#COMMAND[@]} -eq 0 ]] || bad_usage "$ACTION takes no command"
		;;
	esac
	if [[ $LINK || $SIDE ]]; then
		[[ $LINK && $SIDE ]] || bad_usage "--link and --side go together"
		[[ $FABRIC == roce && ! $NODES ]] || bad_usage "a linked guest has one node, on roce"
	fi
	[[ ! $KVM || -w /dev/kvm ]] || bad_usage "--kvm: /dev/kvm is missing or not writable"

	: "${NODES:=2}"
	[[ $ACTION == exec ]] || : "${FLAVOUR:=stock}"
	[[ $ACTION != shell ]] || : "${TIMEOUT:=0}"
	[[ $FLAVOUR != debug ]] || : "${TIMEOUT:=3600}"
	: "${TIMEOUT:=1200}"
}

parse_arguments() {
	ACTION=${1:-} FLAVOUR='' FABRIC=roce COMMAND=()
	NODES='' TIMEOUT='' SCRIPT='' SHARE='' LINK='' SIDE='' KVM='' WITH='' APPEND=''

	case $ACTION in
	run | shell | build | exec | cached | update | clean) shift ;;
	-h | --help | help) set -- --help ;;
	'') usage >&2; exit 2 ;;
	*) bad_usage "unknown command '$ACTION'" ;;
	esac

	set_option --linux "${ACCORD_LAB_LINUX:-7.3}"
	while (($#)); do
		case $1 in
		--) COMMAND=("${@:2}"); break ;;
		-h | --help) usage; exit ;;
		--kvm) KVM=1; shift ;;
		--kernel | --linux | --fabric | --nodes | --timeout | --script | --share | --link | --side | --with | \
			--append)
			(($# > 1)) || bad_usage "$1 needs a value"
			set_option "$1" "$2"
			shift 2
			;;
		--?*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
		-*) bad_usage "unknown option '$1'" ;;
		*) bad_usage "unexpected '$1': a command goes after --" ;;
		esac
	done
	check_options
}

# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Boots the guest, watches it, and judges the run. The guest writes four files: the command's
# stdout and stderr, the kernel's console, and `control`, with a line for each of these:
#   alive (now and then), started, status N, fault TEXT, finished

BOOT_LIMIT=300
SILENCE_LIMIT=60

KERNEL_FAULTS='WARNING:|BUG:|kernel BUG|Oops|Kernel panic|general protection fault|UBSAN:'
KERNEL_FAULTS+='|\[ cut here \]|rust_kernel: panicked|blocked for more than|detected stall'
KERNEL_FAULTS+='|unregister_netdevice: waiting|Out of memory: Killed|unreferenced object'

# port NAME: a virtio port that ends in a file, so that a slow reader never stalls the guest.
port() {
	: >"$RUN/$1"
	QEMU+=(-chardev "file,id=$1,path=$(inside "$RUN")/$1,append=on"
		-device "virtserialport,chardev=$1,name=$1")
}

disk() {
	QEMU+=(-drive "if=virtio,format=raw,readonly=on,file=$(inside "$1")")
}

qemu_command() {
	local args=(console=ttyS0 loglevel=5 panic=-1 oops=panic reboot=t printk.devkmsg=on
		log_buf_len=4M nokaslr mitigations=off cryptomgr.notests no_timer_check audit=0
		rcupdate.rcu_expedited=1 rcupdate.rcu_cpu_stall_timeout=60 watchdog_thresh=30)

	# The kernel patches its own code as it boots. With a second CPU running, QEMU can keep a
	# translation of the half-patched code, which ends in "Oops: int3". guest/start adds the CPU.
	args+=(maxcpus=1)
	# A hung task's stack is below the console's log level, unless the kernel is about to panic.
	args+=(sysctl.kernel.hung_task_panic=1 sysctl.kernel.hung_task_sys_info=tasks)
	# Tracking timers and work items doubles the cost of everything. --append debug_objects asks for it.
	[[ $FLAVOUR != debug ]] || args+=(no_debug_objects)
	# An interface waits for its rxe device to go, which under the checkers takes more than 10 s.
	[[ $FLAVOUR != debug ]] || args+=(sysctl.net.core.netdev_unregister_timeout_secs=100)

	QEMU=(qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot
		-machine pc -smp 2 -m 3G)
	if [[ $KVM ]]; then
		QEMU+=(-accel kvm -cpu host)
	else
		# The guest reads the host's TSC, and on a busy host fails to calibrate or to trust it.
		args+=(tsc=reliable "tsc_early_khz=$(awk '/^bogomips/ { printf "%d", $3 * 500; exit }' /proc/cpuinfo)")
		QEMU+=(-accel tcg -cpu "Nehalem,+smep,+smap,+rdrand")
	fi
	QEMU+=(-kernel "$(inside "$KERNEL")/boot/vmlinux" -initrd "$(inside "$INITRAMFS")"
		-append "${args[*]}$APPEND" -serial "file:$(inside "$RUN")/console" -device virtio-serial)

	disk "$ROOT.img"
	disk "$KERNEL/boot/modules.img"
	disk "$RUN/job.img"
	port stdout
	port stderr
	port control
	if [[ $ACTION == shell ]]; then
		QEMU+=(-chardev "stdio,id=terminal,signal=off" -device "virtconsole,chardev=terminal")
	fi
	if [[ $SHARE ]]; then
		QEMU+=(-virtfs "local,path=/tmp/share,mount_tag=share,security_model=none,multidevs=remap")
	fi
	if [[ $LINK ]]; then
		local ends=local.type=unix,local.path=/tmp/link/$SIDE.sock
		ends+=,remote.type=unix,remote.path=/tmp/link/$((3 - SIDE)).sock
		QEMU+=(-netdev "dgram,id=link,$ends" -device "virtio-net-pci,netdev=link,romfile=")
	fi
}

# Returns when QEMU has ended. Sets HUNG if it had to be stopped.
watch_guest() {
	local heard=$SECONDS limit=$BOOT_LIMIT size=0 now sleeper

	HUNG=
	while kill -0 "$QEMU_PID" 2>/dev/null; do
		sleep 2 >/dev/null 2>&1 &
		sleeper=$!
		wait -n "$QEMU_PID" "$sleeper" 2>/dev/null || true
		kill "$sleeper" 2>/dev/null || true
		# Nobody reads the output any more, as after `| head`: end as SIGPIPE would have.
		kill -0 "${READERS[0]}" 2>/dev/null || wait "${READERS[0]}" || exit 141
		now=$(stat -c %s "$RUN/control")
		if ((now > size)); then
			size=$now heard=$SECONDS limit=${ACCORD_LAB_SILENCE:-$SILENCE_LIMIT}
		elif ((SECONDS - heard > limit)); then
			HUNG="the guest hung: no sign of life for $limit s"
			kill "$QEMU_PID"
			wait "$QEMU_PID" || true
		fi
	done
	QEMU_PID=
}

# Exits with the command's status, unless the guest itself was at fault.
judge() {
	local log=$BUILD/kernel-$$.log faults=() first

	mapfile -t faults < <(sed -n 's/^fault //p' "$RUN/control")
	[[ ! $HUNG ]] || faults+=("$HUNG")
	if [[ ! -e $RUN/console ]]; then
		die "QEMU did not start" "$(<"$RUN/qemu")"
	fi
	first=$(grep -anE -m1 "$KERNEL_FAULTS" "$RUN/console" | cut -d: -f1) || true
	if [[ $first ]]; then
		faults+=("the kernel logged a warning, oops or panic")
	elif [[ ! $HUNG ]] && ! grep -qx finished "$RUN/control"; then
		faults+=("the guest stopped before the run's end")
		cat "$RUN/qemu" >&2
	fi
	((${#faults[@]})) || exit "$(sed -n 's/^status //p' "$RUN/control")"

	tr -d '\r' <"$RUN/console" >"$log"
	if [[ $first ]]; then
		sed -n "$first,+100p" "$log" >&2
	else
		tail -n 60 "$log" >&2
	fi
	printf 'lab: %s\n' "${faults[@]}" >&2
	die "the kernel's console is in $log"
}

end_run() {
	# A child that is signalled before its exec still has this trap.
	((BASHPID == $$)) || return 0
	if [[ $QEMU_PID ]]; then
		kill "$QEMU_PID" 2>/dev/null || true
		wait "$QEMU_PID" 2>/dev/null || true
	fi
	rm -rf "$RUN"
}

run_guest() {
	local input output

	[[ -e $PARTS/guest/fabric-$FABRIC ]] || die "this checkout has no $FABRIC fabric"
	RUN=$(mktemp -d "$BUILD/run-XXXXXX")
	QEMU_PID=
	trap end_run EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	need_images
	qemu_command

	if [[ $ACTION == shell ]]; then
		say "booting; leave with exit or Ctrl-D"
		exec {input}<&0 {output}>&1
	else
		exec {input}</dev/null {output}>/dev/null
	fi
	LAB_SHARE=$SHARE LAB_LINK=$LINK "${ENTER[@]}" setpriv --pdeathsig KILL "${QEMU[@]}" \
		<&"$input" 1>&"$output" 2>"$RUN/qemu" &
	QEMU_PID=$!
	tail -c +1 -f -s 0.1 --pid "$QEMU_PID" "$RUN/stdout" &
	READERS=($!)
	tail -c +1 -f -s 0.1 --pid "$QEMU_PID" "$RUN/stderr" >&2 &
	READERS+=($!)

	watch_guest
	wait "${READERS[@]}" || true
	judge
}

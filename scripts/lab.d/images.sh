# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest's disks. All are read-only, so any number of guests can run at once.

make_root_image() {
	[[ ! $ROOT.img -nt $ROOT/lab-packages ]] || return 0
	step "making the guest's disk" \
		in_root scripts/lab.d/make-project root-image "$(inside "$ROOT")" "$(inside "$ROOT").img"
}

# What guest/start needs to know, as shell assignments.
write_job() {
	local nodes=${SIDE:-$(seq -s ' ' "$NODES")} rows=24 columns=80

	if [[ $ACTION == shell && -t 0 ]]; then
		read -r rows columns < <(stty size)
	fi
	mkdir "$RUN/job"
	if [[ $SCRIPT ]]; then
		cat -- "$SCRIPT" >"$RUN/job/script"
		COMMAND=(bash /lab/script)
	fi
	{
		printf '%s=%q\n' ACTION "$ACTION" CHECKOUT "$CHECKOUT" TIMEOUT "$TIMEOUT" SHARE "$SHARE" \
			ROWS "$rows" COLS "$columns" TERM "${TERM:-dumb}" LAB_KERNEL "$FLAVOUR" \
			LAB_FABRIC "$FABRIC" LAB_NODES "$nodes" LAB_LINK "${LINK:+1}"
		echo "COMMAND=(${COMMAND[*]@Q})"
	} >"$RUN/job/settings"
}

build_and_pack() {
	build_all
	in_root scripts/lab.d/make-project pack "$MODULES" "$(inside "$KERNEL")/boot" "$(inside "$RUN")" ||
		die "could not make the guest's disk"
}

# Sets INITRAMFS, and leaves job.img in RUN.
need_images() {
	[[ $ROOT.img -nt $ROOT/lab-packages ]] || locked "$CACHE/apt.lock" make_root_image
	INITRAMFS=$KERNEL/boot/initramfs-$(digest <"$PARTS/guest/init")
	once "$INITRAMFS.done" in_root scripts/lab.d/make-project initramfs \
		"$(inside "$KERNEL")/boot" "$(inside "$INITRAMFS")"
	write_job
	locked "$BUILD/build.lock" build_and_pack
}

# SPDX-License-Identifier: GPL-2.0
# Turns a command's output and exit status into a line a test: "pass NAME" or "fail NAME".
# A skip is a failure, and so is a program that crashes or does not keep to its plan.
#
# Variables: title, status, and format, which is one of:
#   ktap    one program's KTAP
#   suites  the selftest runner's, which holds each program's KTAP behind "# "
#   cargo   cargo test's
#   status  none: the command is one test

function result(good, name) {
	print (good ? "pass " : "fail ") title (name == "" ? "" : ": " name)
	results++
	failures += !good
}

function passed(line) {
	return line ~ /^ok/ && toupper(line) !~ /# *(SKIP|TODO)/
}

function subtest(line,    good) {
	if (line ~ /^1\.\.[0-9]+/) {
		planned = substr(line, 4) + 0
	} else if (line ~ /^(not )?ok( |$)/) {
		good = passed(line)
		sub(/^(not )?ok *[0-9]* */, "", line)
		result(good, program line)
		seen++
		bad += !good
	}
}

function end_program(good, how) {
	if (!planned || seen != planned)
		result(0, program "ran " seen + 0 " of " planned + 0 " planned tests")
	else if (!good && !bad)
		result(0, program how)
	planned = seen = bad = 0
	program = ""
}

format == "ktap" { subtest($0) }

format == "suites" && /^1\.\./ { programs = substr($0, 4) + 0 }
format == "suites" && /^# selftests: / && program == "" { program = substr($0, 14) ": " }
format == "suites" && /^# / { subtest(substr($0, 3)) }
format == "suites" && /^(not )?ok / {
	end_program(passed($0), $NF)
	ended++
}

format == "cargo" && /^test .* \.\.\. / { result($NF == "ok" && !/ \.\.\. ignored/, $2) }

END {
	if (format == "ktap")
		end_program(status == 0, "exit status " status)
	else if (format == "status")
		result(status == 0, "")
	else if (format == "suites" && (!programs || ended != programs))
		result(0, "ran " ended + 0 " of " programs + 0 " programs")
	# Status 1 is the runner's own; the lab's 125 is a failure besides any in the tests.
	else if (status != 0 && (!failures || status == 125) || !results)
		result(0, "exit status " status)
}

#!/usr/bin/perl
# SPDX-License-Identifier: GPL-2.0
#
# doc-examples.pl FILE...
#
# Prints a crate that has a module for each Rust example in the files' doc comments. An example
# is made of items, and has the kernel's prelude. The kernel's own tools for this serve only the
# kernel crate, and only with KUnit.
use strict;
use warnings;

my ($fence, $examples) = (undef, 0);

print "//! The examples of the doc comments.\n#![allow(dead_code)]\n";
print "const __LOG_PREFIX: &[u8] = b\"examples\\0\";\n";
while (<>) {
	my ($text) = m{^\s*//[/!] ?(.*)} or next;

	if ($text !~ /^```(.*)/) {
		print $text =~ s/^\s*#(?: |$)//r, " // $ARGV:$.\n" if defined $fence && $fence eq 'rust';
	} elsif (defined $fence) {
		print "}\n" if $fence eq 'rust';
		undef $fence;
	} elsif (($fence = $1 || 'rust') eq 'rust') {
		print 'mod example_', ++$examples, " {\n#[allow(unused_imports)]\nuse kernel::prelude::*;\n";
	}
} continue {
	die "$ARGV: an example has no end\n" if eof && defined $fence;
	close ARGV if eof;
}
die "there are no examples\n" unless $examples;

#!/usr/bin/perl
# SPDX-License-Identifier: GPL-2.0
#
# reuse-kernel-types.pl KERNEL_BINDINGS MODULE_BINDINGS
#
# Prints the module's bindings without the structs and unions that the kernel crate already
# has, so that a `struct file` is one Rust type on both sides. bindgen's own blocklist would
# do that too, but then derives nothing for any type that contains a blocked one.
use strict;
use warnings;

my $braces = qr/(\{(?:[^{}]++|(?-1))*+\})/;
my $attributes = qr/(?:\#\s*\[[^\]]*\]\s*)*+/;
my $type = qr/pub\ (?:struct|union)\ (\w+)\s*$braces/;
my $declared_only = qr/^\{\s*_unused\s*:/;

local $/;
my ($kernel, $module) = map { open(my $file, '<', $_) or die "$_: $!\n"; <$file> } @ARGV;

my (%known, %reused);
$known{$1} = $2 while $kernel =~ /$type/g;

sub reuse {
	my ($name, $body) = @_;

	return 0 unless exists $known{$name};
	return $reused{$name} = $known{$name} !~ $declared_only || $body =~ $declared_only;
}

$module =~ s/($attributes$type\n?)/my $text = $1; reuse($2, $3) ? '' : $text/ge;
$module =~ s/(\bimpl\ (?:Default\ for\ )?(\w+)\s*$braces\n?)/$reused{$2} ? '' : $1/ge;
$module =~ s/pub const RUST_CONST_HELPER_/pub const /g;

print "pub use ::kernel::bindings::*;\n";
print "#[allow(unused_imports)]\nuse ::pin_init::MaybeZeroable;\n", $module;
print <<'END' if $module =~ /pub struct __BindgenBitfieldUnit/;
// SAFETY: The type is only a wrapper of `S`.
unsafe impl<S: ::pin_init::Zeroable> ::pin_init::Zeroable for __BindgenBitfieldUnit<S> {}
END

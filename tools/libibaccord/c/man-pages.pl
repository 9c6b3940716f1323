#!/usr/bin/perl
# SPDX-License-Identifier: GPL-2.0 OR MIT
# usage: man-pages.pl HEADER VERSION DIR
# Writes a page for each function of the header, and libibaccord.3, from its kernel-doc comments.
# Fails if a comment lacks a part, or names other arguments than its prototype.
#
# The kernel's own kernel-doc is not at hand where the library is installed, and would leave out
# the structures that a function takes.
use strict;
use warnings;
use POSIX qw(strftime);
use Text::Tabs qw(expand);
use Text::Wrap qw(wrap);

@ARGV == 3 or die "usage: man-pages.pl HEADER VERSION DIR\n";
my ($header, $version, $dir) = @ARGV;
my $source = do { local (@ARGV, $/) = $header; <> } // die "cannot read $header\n";
my $date = strftime('%F', gmtime($ENV{SOURCE_DATE_EPOCH} // (stat $header)[9]));
($Text::Wrap::columns, $Text::Wrap::huge, $Text::Wrap::unexpand) = (78, 'overflow', 0);

# Each structure and enum, with the comment above it.
my %types;
while ($source =~ m{^((?:/\*(?:(?!\*/).)*\*/\n)?(?:struct|enum) (ibaccord_\w+) \{.*?^\};)}msg) {
	$types{$2} = $1;
}

sub escape {
	return $_[0] =~ s/\\/\\e/gr =~ s/(?<!\w)-/\\-/gr;
}

sub guard_lines {
	return $_[0] =~ s/^(?=[.'])/\\&/mgr;
}

sub prose {
	my $text = escape(join ' ', split ' ', shift);

	$text =~ s/\@(\w+)/\\fI$1\\fP/g;
	$text =~ s/\b((?:ibaccord|ibv)_\w+)\(\)/\\fB$1\\fP(3)/g;
	$text =~ s/\b((?:IBACCORD|IB_ACCORD|IBV)_\w+)/\\fB$1\\fP/g;
	return guard_lines(wrap('', '', $text)) . "\n";
}

sub paragraphs {
	return join ".PP\n", map { prose($_) } @_;
}

sub code {
	my $text = join "\n", expand(split /\n/, shift);

	return ".nf\n" . guard_lines(escape($text =~ s/\@(?=\w)//gr)) . "\n.fi\n";
}

# Takes pairs of a term and its text.
sub list {
	my ($font, @pairs) = @_;

	return join '', map { ".TP\n.$font $_->[0]\n" . prose($_->[1]) } @pairs;
}

# Takes pairs of a title and its text, and leaves out those that are empty.
sub page {
	my ($name, $summary, @sections) = @_;
	my $text = qq{.\\" SPDX-License-Identifier: GPL-2.0 OR MIT\n.\\" Made from ibaccord.h.\n}
		. qq{.TH \U$name\E 3 $date "libibaccord $version"\n.nh\n.ad l\n}
		. ".SH NAME\n" . wrap('', '', "$name \\- " . escape($summary)) . "\n";

	$text .= ".SH $_->[0]\n$_->[1]" for grep { $_->[1] } @sections;
	open my $file, '>', "$dir/$name.3" or die "$dir/$name.3: $!\n";
	print $file $text;
	close $file or die "$dir/$name.3: $!\n";
}

# The types that a text names, and those that these name.
sub types_of {
	my ($text, $seen) = @_;

	return map { $types{$_} && !$seen->{$_}++ ? ($types{$_}, types_of($types{$_}, $seen)) : () }
		$text =~ /(?:struct|enum) (ibaccord_\w+)/g;
}

sub function {
	my ($comment, $prototype) = @_;
	my ($head, @rest) = split /\n\n/, $comment;
	my ($name, $summary) = $head =~ /^(\w+)\(\) - (.+)/ or die "$header: no name in: $head\n";
	my (@args, @errors, @text, %part, %seen);

	push @args, [$1, $2] while $head =~ /^\@(\w+): (.*(?:\n .*)*)/mg;
	/^(Return|Errors|Notes):\s(.*)/s ? ($part{$1} = $2) : push @text, $_ for @rest;
	$part{Errors} //= '';
	push @errors, [$1, $2] while $part{Errors} =~ /^\* (E\w+): (.*(?:\n .*)*)/mg;

	my ($list) = $prototype =~ /\b$name\((.*)\);/s or die "$header: $name() is not below its comment\n";
	$list =~ s/\(\*(\w+)\)\(.*?\)/$1/gs;
	my @declared = grep { $_ ne 'void' } $list =~ /(\w+)(?:\[\d*\])?(?:,|$)/g;
	"@declared" eq join ' ', map { $_->[0] } @args or die "$header: $name() takes: @declared\n";
	@text && $part{Return} or die "$header: $name() lacks a description or a result\n";

	my $can_fail = $part{Return} =~ /or (-1|NULL)/;
	my $errors = $can_fail ? prose('On failure, @errno is set, and ibaccord_error() tells more. '
		. 'libibaccord(3) lists the errors that any call can have.') : prose('None.');
	my @others = grep { $_ ne $name && !$seen{$_}++ } sort $comment =~ /\b((?:ibaccord|ibv)_\w+)\(\)/g;
	page($name, $summary,
	     ['SYNOPSIS', code("#include <ibaccord.h>\n\n$prototype")],
	     ['ARGUMENTS', list('I', @args)],
	     ['DESCRIPTION', paragraphs(@text)],
	     ['TYPES', join ".PP\n", map { code($_) } types_of($prototype, {})],
	     ['RETURN VALUE', prose($part{Return})],
	     ['ERRORS', $errors . list('B', @errors)],
	     ['NOTES', $part{Notes} && prose($part{Notes})],
	     ['SEE ALSO', join(",\n", map { ".BR $_ (3)" } @others, 'libibaccord') . "\n"]);
	return ["$name (3)", "\u$summary."];
}

my (@overview, @functions);
while ($source =~ m{^/\*\*\n(.*?)^ \*/\n(?=([^;]*;))}msg) {
	my ($comment, $prototype) = ($1, $2);

	$comment =~ s/^ \* ?//mg;
	if ($comment =~ /^DOC: (.*?)\n\n(.*)/s) {
		my ($title, $text) = ($1, $2);

		push @overview, [uc $title, paragraphs(split /\n\n/, $text)];
	} else {
		push @functions, function($comment, $prototype);
	}
}
my ($summary) = $source =~ /^ \* libibaccord: (.*)\./m;
page('libibaccord', $summary,
     ['SYNOPSIS', code("#include <ibaccord.h>\n\ncc program.c \$(pkg-config --cflags --libs libibaccord)")],
     @overview,
     ['FUNCTIONS', list('BR', @functions)],
     ['SEE ALSO', ".BR ibaccord (1),\n.BR rdma_cm (7)\n.PP\n"
	. prose('The manual and the examples are installed in share/doc/ibaccord.')]);

# SPDX-License-Identifier: GPL-2.0
#
# Prints a C file with the definition of `name` split in two: a call of
# pageinit_redirect(), and the body as pageinit_original_`ours`, which returns `type`.
# It only adds lines.

!has_header && /^#include <linux\// {
	print "#include <linux/pageinit.h>"
	has_header = 1
}

{ print }

$0 ~ "^([A-Za-z_].*[ *])?" name "\\(" { head = " " }

head && /;/ { head = "" }

head && $0 != "{" { head = head " " $0 }

head && $0 == "{" {
	parameters = substr(head, index(head, name "(") + length(name) + 1)
	sub(/\)[^)]*$/, "", parameters)
	gsub(/[ \t]+/, " ", parameters)
	count = split(parameters, each, ",")
	names = words = ""
	for (i = 1; i <= count; i++) {
		member = each[i] ~ /pfn_t [^*]/ ? ".val" : ""
		sub(/.*[ *]/, "", each[i])
		names = names (i > 1 ? ", " : "") each[i]
		words = words (i > 1 ? ", " : "") "(unsigned long)" each[i] member
	}
	body = "pageinit_original_" ours
	print "#ifdef CONFIG_PAGEINIT"
	print "\textern typeof(" name ") " body ";"
	print "\tunsigned long pageinit_words[6] = { " words " }, pageinit_result;\n"
	print "\tif (pageinit_redirect(" body ", pageinit_words, &pageinit_result))"
	print "\t\treturn (" type ")pageinit_result;"
	print "\treturn " body "(" names ");\n}\n"
	print "typeof(" name ") " body ";"
	print type " __ref " body "(" parameters ")\n{\n#endif"
	head = ""
}

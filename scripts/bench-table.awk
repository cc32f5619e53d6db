# SPDX-License-Identifier: MIT OR Apache-2.0
# Turns lines of "row, name, ours, peer, peer's name, note" into a table, and into JSON if
# BENCH_JSON names a file. A figure that is absent is "-". The variable targets names their file.

function present(figure) { return figure ~ /^-?[0-9]+(\.[0-9]+)?$/ }

function json_number(figure) { return present(figure) ? sprintf("%.10g", figure) : "null" }

function json_string(text) {
	gsub(/[\\"]/, "\\\\&", text)
	gsub(/[\001-\037]/, " ", text)
	return "\"" text "\""
}

function cell(row, column, text) {
	table[row, column] = text
	if (length(text) > width[column])
		width[column] = length(text)
}

BEGIN {
	columns = split("name,ours,peer,ratio,target,peer's name,note", heading, ",")
	for (i = 1; i <= columns; i++)
		cell(0, i, heading[i])
	while ((getline line < targets) > 0) {
		if (line !~ /^#/ && split(line, words, " ") == 2)
			target_of[words[1]] = words[2]
	}
}

{
	ratio = present($3) && present($4) && $4 != 0 ? sprintf("%.6f", $3 / $4) : "-"
	target = target_of[$2]
	miss = present(target) && present(ratio) && ratio + 0 > target + 0
	missed += miss
	cell(NR, 1, $2)
	cell(NR, 2, present($3) ? sprintf("%.1f", $3) : "-")
	cell(NR, 3, present($4) ? sprintf("%.1f", $4) : "-")
	cell(NR, 4, present(ratio) ? sprintf("%.3f", ratio) : "-")
	cell(NR, 5, present(target) ? (miss ? "MISSED " : "") sprintf("%.2f", target) : "-")
	cell(NR, 6, $5)
	cell(NR, 7, $6)
	json = json (NR > 1 ? ",\n" : "") "  {\"name\": " json_string($2) \
		", \"ours\": " json_number($3) ", \"peer\": " json_number($4) \
		", \"peer_name\": " json_string($5) ", \"ratio\": " json_number(ratio) "}"
}

END {
	for (row = 0; row <= NR; row++) {
		line = ""
		for (i = 1; i <= columns; i++)
			line = line sprintf("%" (i >= 2 && i <= 5 ? "" : "-") width[i] "s  ", table[row, i])
		sub(/ +$/, "", line)
		print line
	}
	if (ENVIRON["BENCH_JSON"] != "")
		print "[\n" json "\n]" > ENVIRON["BENCH_JSON"]
	exit missed && ENVIRON["STRICT"] != ""
}

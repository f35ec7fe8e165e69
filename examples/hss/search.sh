#!/bin/sh
# A client searches a public table, and neither server learns for what.
# It works in the current folder, which should be empty, and needs veilsum on the PATH.
set -eu
examples=$(dirname "$0")

veilsum hss catalog "$examples/staff.csv" --columns team,level,auditor > catalog.toml
veilsum hss keygen --dir keys
veilsum hss search ask keys/secret.key --catalog catalog.toml --formula @"$examples/senior.txt" --dir asked
for server in leader helper; do
  veilsum hss search answer keys/$server asked/$server.query "$examples/staff.csv" --out $server.reply
done
veilsum hss search read asked/own.search leader.reply helper.reply --format csv

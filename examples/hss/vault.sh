#!/bin/sh
# A file opens for senior legal staff and auditors, and neither server learns that policy.
# It works in the current folder, which should be empty, and needs veilsum on the PATH.
set -eu
examples=$(dirname "$0")

echo 'The merger is off.' > minutes.txt
veilsum hss catalog "$examples/staff.csv" --columns team,level,auditor > catalog.toml
veilsum hss keygen --dir keys
veilsum hss vault seal keys/secret.key minutes.txt --catalog catalog.toml --formula @"$examples/senior.txt" --dir sealed

request() {
  for server in leader helper; do
    veilsum hss vault release keys/$server sealed/$server.lock \
      --attribute team="$1" --attribute level="$2" --attribute auditor=no --out $server.release
  done
  veilsum hss vault open sealed/file.vault leader.release helper.release --out "$1.txt"
}

request sales 3 || echo 'Sales is denied.'
request legal 2
cat legal.txt

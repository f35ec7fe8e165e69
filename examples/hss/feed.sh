#!/bin/sh
# A client follows Rust jobs, and neither server learns that.
# It works in the current folder, which should be empty, and needs veilsum on the PATH.
set -eu
examples=$(dirname "$0")

veilsum hss keygen --dir keys
veilsum hss feed subscribe keys/secret.key --tags rust,go,jobs,remote --formula @"$examples/wanted.txt" --dir wanted
for server in leader helper; do
  veilsum hss feed digest keys/$server wanted/$server.subscription "$examples/posts.csv" --out $server.digest
done
veilsum hss feed read leader.digest helper.digest --format csv

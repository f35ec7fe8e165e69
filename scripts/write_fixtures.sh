#!/usr/bin/env bash
# Writes small folders of every kind, in mid-use, for crates/cli/tests/service/fixtures.rs. Their keys protect nothing.
# Run it once for each release that changes a format, into a new file. It uses the default ports.
# Usage: write_fixtures.sh VEILSUM OUT.tar.gz
set -euo pipefail
PATH=$(dirname "$(realpath "$1")"):$PATH
out=$(realpath "$2")
work=$(mktemp -d)
cd "$work"
stop() { jobs -rp | xargs -r kill; wait; }
trap 'stop; rm -rf "$work"' EXIT

# Takes any further key of [columns].
task() {
  cat <<TOML
name = "fixture"
step = "1d"
columns = { stream = "id", time = "day"${1:+, $1} }
attributes.kind.values = ["x", "y"]
measures.v = { range = [-9, 99], decimals = 1, variance = true }
TOML
}
printf '%s\n' id,day,kind,consent,v a,2024-01-0{1,2,4},x,study,1.5 b,2024-01-0{1,2,3},x,'study|bill',20 \
  c,2024-01-0{1,3},y,study,-3 d,2024-01-01,y,bill,50 >readings.csv

# Rounds that are archived, sealed, open and still in the outbox, and a withdrawal.
{ task; echo 'consent = { kind = "one_of", max = 2 }'; echo 'privacy = { mode = "exact", min_streams = 2 }'; } >exact.toml
veilsum deploy exact.toml --dir exact
printf '\n[archive]\npath = "archive"\n' >>exact/leader/settings.toml
veilsum serve exact/leader & veilsum serve exact/helper &
veilsum upload exact/devices readings.csv
veilsum withdraw exact/devices --stream c --from 2024-01-03
veilsum query exact/analyst --request study --sql "SELECT SUM(v) FROM readings WHERE time < '2024-01-03'"
stop
veilsum serve exact/leader & veilsum serve exact/helper &
until veilsum status exact/leader --format json | grep -q '"archived": "'; do sleep 1; done
stop
printf '%s\n' id,day,kind,consent,v b,2024-01-04,x,'study|bill',7 | veilsum upload exact/devices - --retry-for 1s || true

# A charge, and the noisy answer that it bought. These servers stop with no checkpoint.
{ task 'ignore = ["consent"]'; echo 'privacy = { mode = "dp", epsilon = 1, period = "1mo", lifetime = 12 }'; } >dp.toml
veilsum deploy dp.toml --dir dp
veilsum serve dp/leader & veilsum serve dp/helper &
veilsum upload dp/devices readings.csv
echo "SELECT SUM(v) FROM readings WHERE time >= '2024-01-01' AND time < '2024-01-05'" >dp/question.sql
veilsum query dp/analyst --epsilon 0.75 --format csv --sql "$(cat dp/question.sql)" >dp/answer.csv
jobs -rp | xargs kill -9
wait

for scheme in pairwise lattice; do
  printf '%s\n' "name = 'fixture'" "scheme = '$scheme'" "parties = ['a', 'b']" "values = ['v']" "range = [0, 99]" \
    "beacon = 'commit-reveal'" >$scheme.toml
  veilsum sum deploy $scheme.toml --dir $scheme
  veilsum sum serve $scheme/aggregator &
  printf 'day,v\nmonday,2\n' | veilsum sum send $scheme/parties/a - &
  printf 'day,v\nmonday,40\n' | veilsum sum send $scheme/parties/b -
  wait $!
  stop
done

# Material that is spent, taken in, and still to be taken in.
veilsum oprf deal --servers 2 --threshold 2 --count 2 --dir names
veilsum oprf serve names/server-1 & veilsum oprf serve names/server-2 &
printf 'id\na\n' | veilsum pseudonymize names/client - --column id >names/a.csv
stop
veilsum oprf refill names/dealer --count 1 --dir names

mkdir hss
cd hss
printf '%s\n' name,team,tags ann,legal,rust bo,sales,go >table.csv
veilsum hss catalog table.csv --columns team >catalog.toml
veilsum hss agree agreeing --role leader --backend insecure-paper-ddh --out 1.turn
for backend in paillier insecure-paper-ddh; do
  mkdir $backend
  cd $backend
  options=(--backend $backend)
  [ $backend = paillier ] || options+=(--base 256 --retries 1)
  veilsum hss keygen --dir keys "${options[@]}"
  veilsum hss encrypt keys/public.key --input a=1,b=0 --out bits.vote
  veilsum hss feed subscribe keys/secret.key --tags rust,go --formula go --dir feed
  veilsum hss search ask keys/secret.key --catalog ../catalog.toml --formula 'team = legal' --dir search
  veilsum hss vault seal keys/secret.key ../table.csv --catalog ../catalog.toml --formula 'team = legal' --dir vault
  # The leader's results, which a later helper's must still go with.
  veilsum hss eval keys/leader bits.vote --formula 'a & !b' --out leader.share
  veilsum hss feed digest keys/leader feed/leader.subscription ../table.csv --out leader.digest
  veilsum hss search answer keys/leader search/leader.query ../table.csv --out leader.reply
  veilsum hss vault release keys/leader vault/leader.lock --attribute team=legal --out leader.release
  cd ..
done
cd ..

tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$out" -- *

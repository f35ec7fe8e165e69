#!/bin/sh
# Three clients vote, under a key that the two servers make with no dealer.
# It works in the current folder, which should be empty, and needs veilsum on the PATH.
set -eu

veilsum hss agree leader --role leader --out 1.turn
veilsum hss agree helper --role helper --in 1.turn --out 2.turn
veilsum hss agree leader --in 2.turn --out 3.turn
veilsum hss agree helper --in 3.turn --out 4.turn
veilsum hss agree leader --in 4.turn --out 5.turn
veilsum hss agree helper --in 5.turn --out 6.turn
veilsum hss agree leader --in 6.turn --out 7.turn
veilsum hss agree helper --in 7.turn --out 8.turn
veilsum hss agree leader --in 8.turn --out 9.turn
veilsum hss agree helper --in 9.turn --out 10.turn

# Ballots go through standard input, as other users of a machine can see a command's arguments.
echo north=1 | veilsum hss encrypt leader/public.key --input - --out north.vote
echo south=0 | veilsum hss encrypt leader/public.key --input - --out south.vote
echo west=1 | veilsum hss encrypt leader/public.key --input - --out west.vote

# One evaluation in a thousand fails, and is then tried again under a fresh nonce. The key's pads hide why.
for nonce in 1 2 3; do
  for server in leader helper; do
    veilsum hss eval $server ./*.vote --formula 'atleast(2, north, south, west)' --nonce $nonce --out $server.share
  done
  veilsum hss combine leader.share helper.share && exit
done
exit 1

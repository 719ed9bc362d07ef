# A command, or with no arguments an agent whose prompt gives them: NAME [fail | flaky N | FILE].
# Each call adds its name to the file that LEDGER names, but the one that HANG names never ends.
[ $# = 0 ] && set -- $(head -n 1)
name=$1
[ "$2" = flaky ] && name=$1-$(($(grep -c "^$1-" "$LEDGER") + 1))
[ "$name" = "${HANG:-none}" ] && touch "$LEDGER.hung" && exec sleep 600
echo "$name" >>"$LEDGER"
case $2 in
fail) exit 1 ;;
flaky) [ "$name" = "$1-$3" ] || exit 1 ;;
?*) echo "$name" >>"$2" ;;
esac
printf 'did %s' "$name"

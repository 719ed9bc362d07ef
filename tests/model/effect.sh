# A shell node's effect: `effect.sh LABEL HOW`. It keeps the ledger as effects.py does.
label=$1 how=$2 pid=$$
case $how in
linger) sleep 600 >/dev/null 2>&1 & pid=$! ;;
fail-once) grep -q "^<$label@" "$MODEL_LEDGER" || how=fail ;;
esac
token="<$label@$MODEL_PROCESS.$$>"
echo "$token $pid" >>"$MODEL_LEDGER"
[ "$how" != fail ] || exit 1
echo "$token $SECRET"

# A member of a team. Its call is named after its role, and its subtask or its seat.
request=$(cat)
field() { printf %s "$request" | sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"; }
role=$(field role)
case $role in
plan) name=plan reply='{"subtasks": [{"id": "a", "task": "make-a"},
  {"id": "b", "task": "make-b"}, {"id": "c", "task": "make-c", "needs": ["a", "b"]}]}' ;;
work) name=$(for part in c b a; do printf %s "$request" | grep -o "make-$part"; done | head -n 1)
  file=$name.txt reply='{"result": "Made.", "success": true}' ;;
vote) name=$(field member) reply='{"decision": "ship", "confidence": 0.9, "reasoning": "It works."}' ;;
*) name=$role reply='{"result": "All made.", "success": true}' ;;
esac
sh call.sh "$name" $file >/dev/null
echo "{\"output\": $reply}"

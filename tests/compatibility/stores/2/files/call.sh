# A command or an agent. Each call adds a line to the file that LEDGER names.
echo "$1" >>"$LEDGER"
case $1 in
write) name=$(cat); echo "text of $name" >"$name.txt"; printf 'wrote %s' "$name" ;;
vote) echo '{"decision": "ship", "confidence": 0.9, "reasoning": "It works."}' ;;
esac

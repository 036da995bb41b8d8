#!/bin/sh
# Index a few texts, search, add more, and search again: the scores move, with no refit.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

run() {
  printf '\n$ %s\n' "$1"
  eval "$1"
}

cat > pets.jsonl <<'END'
{"id": "1", "text": "My dog ate my homework."}
{"id": "2", "text": "My cat ate the sandwich."}
{"id": "3", "text": "A dolphin ate the homework."}
END
cat > more.jsonl <<'END'
{"id": "4", "text": "The dog barked at the postman all morning."}
{"id": "5", "text": "Every dog in the park chased a ball."}
{"id": "6", "text": "我的狗吃了我的作业。"}
END

run 'streamidx add demo.db pets.jsonl'
run 'streamidx search demo.db "dog homework"'
printf '\nMore documents arrive. "dog" becomes common, so "homework" now counts for more.\n'
run 'streamidx add demo.db more.jsonl'
run 'streamidx search demo.db "dog homework"'
run 'streamidx explain demo.db "dog homework" 1'
run 'streamidx search demo.db 作业'

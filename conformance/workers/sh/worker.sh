#!/bin/sh
# A plain worker in sh and jq. jq 1.6 rounds numbers to doubles, so a long integer crosses it as a marked string.
# Its raw input also breaks the characters of a long line, so sed makes each line a JSON string.
LC_ALL=C sed -u 's/[\\"]/\\&/g; s/\t/\\t/g; s/\r/\\r/g; s/[\x00-\x1f]/\\u0001/g; s/.*/"&"/' |
jq --raw-output --unbuffered '
def tokens(f): [scan("\"(?:[^\"\\\\]|\\\\.)*\"|[-+.0-9eE]+|[^-+.0-9eE\"]+|\"") | f] | add;
def parse: if test("[0-9]{16}") then tokens(if test("^-?[1-9][0-9]{15,}$") then "\"\\u0000int\(.)\"" else . end)
  else . end | fromjson;
def print: tojson | gsub("\"\\\\u0000int(?<digits>-?[0-9]+)\""; .digits);
def failure($code; $message): {error: {$code, $message}};
def reply($id): {jsonrpc: "2.0", $id} + .;
def is($types): type as $type | any($types[]; . == $type);
def param($position; $name): .params | if type == "array" then .[$position] else .[$name] end;

def run:
  if .method == "echo" then {result: param(0; "value")}
  elif .method == "subtract" then [param(0; "minuend"), param(1; "subtrahend")]
    | if all(type == "number") then {result: (.[0] - .[1])} else failure(-32602; "subtract takes two numbers") end
  else failure(-32601; "method not found: \(.method)") end;

def answer:
  if type != "object" or (.id | is(["string", "number", "null"]) | not)
  then failure(-32600; "invalid request") | reply(null)
  elif .jsonrpc != "2.0" or (.method | type) != "string" or (.params | is(["array", "object", "null"]) | not)
  then .id as $id | failure(-32600; "invalid request") | reply($id)
  else select(has("id")) | .id as $id | run | reply($id) end;

select(test("[^ \t\r]")) | (try [parse] catch null)
| if . == null then failure(-32700; "not JSON") | reply(null)
  else .[0] | if type == "array" and length > 0 then map(answer) | select(length > 0) else answer end end
| print'

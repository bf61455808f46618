<?php

// A worker that answers its one job with a blob of 500,000 bytes on the bulk socket, writes as many of those as its
// argument says, and dies. A child that has left its group keeps the socket open.

declare(strict_types=1);

fgets(STDIN);
echo '{"jsonrpc":"2.0","id":1,"result":{"protocol":1,"capabilities":["pipes","blobs","bulk"]}}', "\n";
$job = json_decode(fgets(fopen('php://fd/4', 'r')));
$socket = fopen('php://fd/6', 'r+');
$stray = proc_open(['setsid', 'sh', '-c', 'echo; exec cat'], [$socket, ['pipe', 'w']], $pipes);
fgets($pipes[1]);
$blobs = '"blobs":[{"ref":"0123456789abcdef-0","size":500000}]';
fwrite(fopen('php://fd/5', 'w'), "{\"jsonrpc\":\"2.0\",\"id\":$job->id,\"result\":\"0123456789abcdef-0\",$blobs}\n");
fwrite($socket, str_repeat('x', (int) $argv[1]));
posix_kill(getmypid(), SIGKILL);

<?php

// One ID with phpredis. rawCommand throws most refusals, but returns false for ERR, which (int) would turn into 0.

declare(strict_types=1);

$client = new Redis();
$client->connect(getenv('SNOWFLAKED_SOCKET') ?: '/run/snowflaked/ids.sock', 0, 5);
$client->setOption(Redis::OPT_READ_TIMEOUT, 5);

$reply = $client->rawCommand('NEXTID');
if ($reply === false) {
    throw new RuntimeException($client->getLastError() ?? 'snowflaked gave no answer');
}
echo (int) $reply, "\n";

<?php

// One ID with Predis. executeRaw returns a refusal as text, which (int) would turn into 0.

declare(strict_types=1);

require 'Predis/Autoloader.php'; // with Composer: vendor/autoload.php
Predis\Autoloader::register();

$socket = getenv('SNOWFLAKED_SOCKET') ?: '/run/snowflaked/ids.sock';
$client = new Predis\Client(['scheme' => 'unix', 'path' => $socket, 'timeout' => 5, 'read_write_timeout' => 5]);

$reply = $client->executeRaw(['NEXTID'], $refused);
if ($refused) {
    throw new RuntimeException($reply);
}
echo (int) $reply, "\n";

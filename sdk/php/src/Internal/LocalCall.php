<?php

declare(strict_types=1);

namespace Wproto\Internal;

use Wproto\Exception\JobException;

/** Runs a job with no host, for Worker::call(). */
final class LocalCall
{
    /**
     * @param array<array-key, mixed>|object $params
     * @param array<string, mixed> $meta
     */
    public static function run(Application $app, string $method, array|object $params, array $meta, mixed $args): mixed
    {
        $depth = Protocol::DEFAULT_DEPTH;
        if (!$app->started) {
            $app->start(\json_decode(Json::result($args, $depth), false, $depth + 1));
        }
        try {
            $call = ['jsonrpc' => '2.0', 'id' => 1, 'method' => $method, 'params' => $params, 'meta' => (object) $meta];
            $request = Request::parse(Json::result($call, $depth + 1), $depth);
            \assert($request instanceof Request);
            return \json_decode($request->run($app, $depth), true, $depth + 1);
        } catch (\Throwable $error) {
            $failure = Failure::of($error);
            throw new JobException(
                $failure->getMessage(),
                $failure->errorCode,
                $failure->data['details'] ?? null,
                isset($failure->data['permanent']),
                $failure->getPrevious(),
            );
        } finally {
            [$spoiled, $app->spoiled] = [$app->spoiled, null];
            if ($spoiled !== null) {
                throw $spoiled;
            }
        }
    }
}

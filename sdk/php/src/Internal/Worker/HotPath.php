<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Json;

/** Serves a job in the host's usual form. Only its params are decoded, straight to the shape that the handler wants. */
final class HotPath
{
    /** The start of a job as our host writes it, up to its params. */
    private const HEAD = '/^\{"jsonrpc":"2\.0","id":([1-9]\d{0,17}),"method":"([\w.\/:-]++)"'
        . '(?:,"params":(?=[\[{])|(?=\}$|,"meta":\{))/';

    /** Returns false, having run nothing, for any other line. */
    public static function serve(Session $session, string $line): bool
    {
        $app = $session->app;
        $head = [];
        if (!\preg_match(self::HEAD, $line, $head) || $line[-1] !== '}') {
            return false;
        }
        [$prefix, $key, $name] = $head;
        $method = $app->methods[$name] ?? null;
        $id = (int) $key;
        if ($method === null) {
            return false;
        }
        $refusal = $session->admit($method, $id);
        if ($refusal !== null) {
            $session->answer($key, $refusal);
            return true;
        }
        if ($method !== $session->title->shown) {
            $session->title->show($method);
        }
        // Set before decoding, which can exhaust memory.
        $session->key = $key;
        $text = \substr($line, \strlen($prefix), -1);
        $meta = [];
        // The first search is the quicker, since it starts with a rarer byte.
        if (\str_contains($text, 'meta":{') && ($at = \strrpos($text, ',"meta":{')) !== false) {
            // If both halves are JSON, this is the request's meta and not a member of its params.
            $last = \json_decode(\substr($text, $at + \strlen(',"meta":')), true);
            if (\is_array($last)) {
                $meta = $last;
                $text = \substr($text, 0, $at);
            }
        }
        $limits = $session->limits;
        $shaped = $method->shaped;
        $params = $text === '' ? [] : \json_decode($text, !$shaped, $limits->depth + 1);
        if ($params === null || (\preg_match(Json::MAYBE_RISKY, $text) !== 0 && Json::isRisky($text))) {
            return false;
        }
        $named = ($text[0] ?? '') === '{';
        // A large job needs the room.
        unset($text);
        try {
            $outcome = $app->run($method, $id, $key, (array) $params, $named, $shaped, $meta, $limits);
        } catch (\Throwable $error) {
            $outcome = Failure::of($error, $session->isCancelled($key));
        }
        if (
            $app->terminated || $app->unfit !== null || $session->controls->claimed !== []
            || \ob_get_level() !== $session->output->level
        ) {
            $session->answer($key, $outcome);
        } else {
            // Nothing needs putting in order.
            $session->writer->reply($key, $outcome);
            $session->key = null;
        }
        return true;
    }
}

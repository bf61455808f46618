<?php

declare(strict_types=1);

namespace Wproto\Internal\Wire;

/** Sorts what the host says about nested jobs by the job that asked, and keeps it until that job looks. */
final class Inbox
{
    private const REQUEST = '/^\{"jsonrpc":"2\.0","id":(\d++),"method":/';
    /** A reply or a notification as our host writes it, which is sorted without being decoded. */
    private const USUAL = '/^\{"jsonrpc":"2\.0",(?|"id":(\d++),"(?:result|error)":'
        . '|"method":"rpc\.(?:item|output|progress|log|started)","params":\{"id":(\d++),(?<more>))/';
    private const NOTIFICATIONS = ['rpc.item', 'rpc.output', 'rpc.progress', 'rpc.log', 'rpc.started'];

    /** The highest id that this worker has given a request. */
    public int $lastId = 0;
    /** @var array<array-key, list<string|Payload>> by job key */
    private array $mail = [];
    /** @var array<int, string> by the id of an unanswered request, its job's key */
    private array $owners = [];
    /** @var array<array-key, array<int, true>> the same, by job key */
    private array $asked = [];

    /** The id of a request in the usual form, or null for any other message. */
    public static function requestId(string $line): ?int
    {
        $head = [];
        return \preg_match(self::REQUEST, $line, $head) ? (int) $head[1] : null;
    }

    public function expect(int $id, string $key): void
    {
        $this->lastId = \max($this->lastId, $id);
        $this->owners[$id] = $key;
        $this->asked[$key][$id] = true;
    }

    /** Says whether the message is about a nested job. One that no job waits for is dropped. */
    public function take(string|Payload|null $message): bool
    {
        $line = $message instanceof Payload ? $message->json : $message;
        if ($message === null || $line === null || \preg_match(self::REQUEST, $line)) {
            return false;
        }
        [$id, $last] = self::address($line) ?? [null, false];
        $key = $this->owners[$id ?? 0] ?? null;
        if ($id !== null && $key !== null) {
            if ($message instanceof Payload && $message->problem !== null) {
                // Its blobs were not kept, and must not pass for empty ones.
                $error = ['code' => Protocol::RESULT_TOO_LARGE, 'message' => $message->problem->getMessage()];
                [$message, $last] = [Json::text(['jsonrpc' => '2.0', 'id' => $id, 'error' => $error]), true];
            }
            $this->mail[$key][] = $message;
            if ($last) {
                unset($this->owners[$id], $this->asked[$key][$id]);
            }
        }
        return $id !== null;
    }

    public function nextId(): int
    {
        return ++$this->lastId;
    }

    public function hasMail(string $key): bool
    {
        return isset($this->mail[$key]);
    }

    /** @return list<array-key> */
    public function keysWithMail(): array
    {
        return \array_keys($this->mail);
    }

    /** @return list<string|Payload> */
    public function collect(string $key): array
    {
        $mail = $this->mail[$key] ?? [];
        unset($this->mail[$key]);
        return $mail;
    }

    public function forget(string $key): void
    {
        foreach (\array_keys($this->asked[$key] ?? []) as $id) {
            unset($this->owners[$id]);
        }
        unset($this->mail[$key], $this->asked[$key]);
    }

    /** @return array{int, bool}|null the id of the request that the line is about, or 0, and whether it is its reply */
    private static function address(string $line): ?array
    {
        $head = [];
        if (\preg_match(self::USUAL, $line, $head)) {
            return [(int) $head[1], !isset($head['more'])];
        }
        $message = \json_decode($line, true, 1 << 30);
        if (!\is_array($message)) {
            return null;
        }
        $isReply = !isset($message['method']) && (\array_key_exists('result', $message) || isset($message['error']));
        $isNews = !\array_key_exists('id', $message) && \in_array($message['method'] ?? '', self::NOTIFICATIONS, true);
        $id = ($isReply ? $message : (array) ($message['params'] ?? []))['id'] ?? null;
        return $isReply || $isNews ? [\is_int($id) ? $id : 0, $isReply] : null;
    }
}

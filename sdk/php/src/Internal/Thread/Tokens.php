<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\ThreadException;

/** A file's tokens, numbered without white space and comments. */
final class Tokens
{
    /** @var list<int|string> */
    private const OPEN = ['{', '(', '[', \T_CURLY_OPEN, \T_DOLLAR_OPEN_CURLY_BRACES, \T_ATTRIBUTE];

    /** @var list<\PhpToken> */
    public readonly array $list;
    /** @var array<int, int> for each opening bracket, its partner */
    public readonly array $closers;
    /** @var list<\PhpToken> with white space and comments */
    private readonly array $all;
    /** @var list<int> where each of $list is in $all */
    private readonly array $places;

    /** @throws ThreadException if the code does not parse */
    public function __construct(public readonly string $file, string $code)
    {
        try {
            $this->all = \array_values(\PhpToken::tokenize($code, \TOKEN_PARSE));
            // @mago-expect analysis:avoid-catching-error It is how the tokenizer reports bad input.
        } catch (\CompileError $error) {
            throw new ThreadException("$file has changed since PHP loaded it: {$error->getMessage()}", 0, $error);
        }
        $list = $closers = $places = $open = [];
        foreach ($this->all as $place => $token) {
            if ($token->isIgnorable()) {
                continue;
            }
            if (self::is($token, self::OPEN)) {
                $open[] = \count($list);
            } elseif (self::is($token, ['}', ')', ']'])) {
                $closers[(int) \array_pop($open)] = \count($list);
            }
            $list[] = $token;
            $places[] = $place;
        }
        [$this->list, $this->closers, $this->places] = [$list, $closers, $places];
    }

    public function at(int $at, int|string ...$kinds): bool
    {
        return isset($this->list[$at]) && self::is($this->list[$at], $kinds);
    }

    /** The next such token that is in no deeper brackets. */
    public function next(int $at, int|string ...$kinds): int
    {
        while (isset($this->list[$at + 1]) && !$this->at($at, \T_CLOSE_TAG, ...$kinds)) {
            $at = ($this->closers[$at] ?? $at) + 1;
        }
        return $at;
    }

    /** The brace that ends the class or function which begins here. */
    public function endOfBody(int $at): int
    {
        return $this->closers[$this->next($at, '{')];
    }

    /** Steps back from a keyword over its modifiers and attributes. */
    public function firstOf(int $at): int
    {
        while ($this->at($at - 1, \T_FINAL, \T_ABSTRACT, \T_READONLY, \T_STATIC)) {
            $at--;
        }
        while ($this->at($at - 1, ']')) {
            $opener = (int) \array_search($at - 1, $this->closers, true);
            if (!$this->at($opener, \T_ATTRIBUTE)) {
                break;
            }
            $at = $opener;
        }
        return $at;
    }

    /** The keyword of the innermost class, trait or enum whose body has this token. */
    public function typeAround(int $at): ?int
    {
        for ($keyword = $at; $keyword >= 0; $keyword--) {
            $body = $this->at($keyword, \T_CLASS, \T_TRAIT, \T_ENUM) ? $this->next($keyword, '{') : $at;
            if ($body < $at && $at < $this->closers[$body]) {
                return $keyword;
            }
        }
        return null;
    }

    /**
     * The source, in which __FILE__ and __DIR__ keep their values wherever it is compiled.
     *
     * @param array<int, string> $instead by token, other text for it
     */
    public function text(int $first, int $last, array $instead = []): string
    {
        $byPlace = [];
        foreach ($instead as $at => $text) {
            $byPlace[$this->places[$at]] = $text;
        }
        $text = '';
        for ($place = $this->places[$first]; $place <= $this->places[$last]; $place++) {
            $token = $this->all[$place];
            $text .= match ($token->id) {
                \T_FILE => \var_export($this->file, true),
                \T_DIR => \var_export(\dirname($this->file), true),
                default => $byPlace[$place] ?? $token->text,
            };
        }
        return $text;
    }

    /** The line breaks that put code on the line of this token. */
    public function margin(int $at): string
    {
        return \str_repeat("\n", \max(0, $this->list[$at]->line - 1));
    }

    /** @param array<array-key, int|string> $kinds */
    private static function is(\PhpToken $token, array $kinds): bool
    {
        // A piece of a string or of HTML can look like a bracket.
        return $token->is($kinds) && !$token->is([\T_ENCAPSED_AND_WHITESPACE, \T_INLINE_HTML]);
    }
}

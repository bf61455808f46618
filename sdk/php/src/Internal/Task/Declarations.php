<?php

declare(strict_types=1);

namespace Wproto\Internal\Task;

/** The classes, functions and constants that one file declares, each cut out so that it compiles on its own. */
final class Declarations
{
    /** @var list<int|string> */
    private const OPEN = ['{', '(', '[', \T_CURLY_OPEN, \T_DOLLAR_OPEN_CURLY_BRACES, \T_ATTRIBUTE];
    /** @var list<int> */
    private const TYPES = [\T_CLASS, \T_INTERFACE, \T_TRAIT, \T_ENUM];

    /** @var array<string, string> source by lower-case name */
    public array $classes = [];
    /** @var array<string, string> source by name */
    public array $functions = [];
    /** @var list<string> */
    public array $constants = [];
    /** @var array<string, list<array{string, string}>> by "first-last" line, a made-up name and the source under it */
    public array $anonymous = [];

    /** @var array<string, self> */
    private static array $files = [];
    /** @var list<\PhpToken> */
    private readonly array $all;
    /** @var list<\PhpToken> without white space and comments */
    private array $tokens = [];
    /** @var list<int> where each of $tokens is in $all */
    private array $places = [];
    /** @var array<int, int> for each opening bracket, its partner */
    private array $closers = [];
    private string $declare = '';
    private string $namespace = '';
    private string $imports = '';

    /** Code that has no file, such as that of `php -r`, declares nothing. */
    public static function of(string $file): self
    {
        return self::$files[$file] ??= new self($file, Sources::read($file));
    }

    private function __construct(public readonly string $file, string $code)
    {
        $this->all = \array_values(\PhpToken::tokenize($code, \TOKEN_PARSE));
        $open = [];
        foreach ($this->all as $place => $token) {
            if ($token->isIgnorable()) {
                continue;
            }
            if (self::is($token, self::OPEN)) {
                $open[] = \count($this->tokens);
            } elseif (self::is($token, ['}', ')', ']'])) {
                $this->closers[(int) \array_pop($open)] = \count($this->tokens);
            }
            $this->tokens[] = $token;
            $this->places[] = $place;
        }
        $inside = -1;
        foreach ($this->tokens as $at => $token) {
            $first = $this->firstOf($at);
            if ($token->is(\T_CLASS) && $this->at($first - 1, \T_NEW)) {
                $inside = \max($inside, $this->addAnonymous($at, $first));
            } elseif ($at > $inside) {
                $inside = $this->add($at, $first);
            }
        }
    }

    /** Takes what begins at a token outside any class or function, and returns its last token. */
    private function add(int $at, int $first): int
    {
        $named = $at + ($this->at($at + 1, '&') ? 2 : 1);
        if ($this->at($at, \T_NAMESPACE)) {
            $this->namespace = $this->at($at + 1, '{') ? '' : $this->tokens[$at + 1]->text;
            $this->imports = '';
        } elseif ($this->at($at, \T_DECLARE) && \strtolower($this->tokens[$at + 2]->text) === 'strict_types') {
            $this->declare = $this->text($at, $this->closers[$at + 1]) . ';';
        } elseif ($this->at($at, \T_USE) && !$this->at($at + 1, '(')) {
            $last = $this->next($at, ';');
            $words = \array_slice($this->tokens, $at, $last - $at + 1);
            $this->imports .= \implode(' ', \array_column($words, 'text'));
            return $last;
        } elseif ($this->at($at, \T_CONST)) {
            for ($end = $this->next($at, ';'); $at < $end; $at = $this->next($at + 1, ',', ';')) {
                $this->constants[] = $this->qualify($this->tokens[$at + 1]->text);
            }
        } elseif ($this->at($at, 'define', '\define') && $this->at($at + 2, \T_CONSTANT_ENCAPSED_STRING)) {
            $this->constants[] = \str_replace('\\\\', '\\', \substr($this->tokens[$at + 2]->text, 1, -1));
        } elseif ($this->at($at, \T_FUNCTION, ...self::TYPES) && $this->at($named, \T_STRING)) {
            $last = $this->closers[$this->next($at, '{')];
            $name = $this->qualify($this->tokens[$named]->text);
            $this->addNamed($at, $name, $this->unit($first, $this->text($first, $last)));
            return $last;
        }
        return $at;
    }

    /** Of several declarations under conditions, the one that PHP took wins. */
    private function addNamed(int $at, string $name, string $source): void
    {
        $line = $this->tokens[$at]->line;
        if ($this->at($at, \T_FUNCTION)) {
            $taken = \function_exists($name) && (new \ReflectionFunction($name))->getStartLine() === $line;
            $this->functions[$name] = $taken ? $source : $this->functions[$name] ?? $source;
        } else {
            $taken = \class_exists($name, false) && (new \ReflectionClass($name))->getStartLine() === $line;
            $key = \strtolower($name);
            $this->classes[$key] = $taken ? $source : $this->classes[$key] ?? $source;
        }
    }

    private function addAnonymous(int $at, int $first): int
    {
        $rest = $this->at($at + 1, '(') ? $this->closers[$at + 1] + 1 : $at + 1;
        $last = $this->closers[$this->next($rest, '{')];
        $name = 'Anonymous' . \md5("$this->file:$at");
        $head = \str_replace("\n", ' ', $this->text($first, $at));
        $source = $this->unit($rest, "$head $name " . $this->text($rest, $last));
        $this->anonymous["{$this->tokens[$at]->line}-{$this->tokens[$last]->line}"][] = [
            $this->qualify($name),
            $source,
        ];
        return $last;
    }

    /** Steps back over modifiers and attributes. */
    private function firstOf(int $at): int
    {
        if (!$this->at($at, \T_FUNCTION, ...self::TYPES)) {
            return $at;
        }
        while ($this->at($at - 1, \T_FINAL, \T_ABSTRACT, \T_READONLY)) {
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

    /** The next such token that is in no deeper brackets. */
    private function next(int $at, string ...$kinds): int
    {
        while (isset($this->tokens[$at + 1]) && !$this->at($at, \T_CLOSE_TAG, ...$kinds)) {
            $at = ($this->closers[$at] ?? $at) + 1;
        }
        return $at;
    }

    private function at(int $at, int|string ...$kinds): bool
    {
        return isset($this->tokens[$at]) && self::is($this->tokens[$at], $kinds);
    }

    /** @param array<array-key, int|string> $kinds */
    private static function is(\PhpToken $token, array $kinds): bool
    {
        // A piece of a string or of HTML can look like a bracket.
        return $token->is($kinds) && !$token->is([\T_ENCAPSED_AND_WHITESPACE, \T_INLINE_HTML]);
    }

    private function text(int $first, int $last): string
    {
        $text = '';
        for ($place = $this->places[$first]; $place <= $this->places[$last]; $place++) {
            $token = $this->all[$place];
            $text .= match ($token->id) {
                \T_FILE => \var_export($this->file, true),
                \T_DIR => \var_export(\dirname($this->file), true),
                default => $token->text,
            };
        }
        return $text;
    }

    /** A whole file, in which the code keeps its line numbers. */
    private function unit(int $first, string $code): string
    {
        $namespace = $this->namespace === '' ? '' : "namespace $this->namespace;";
        $lines = \str_repeat("\n", \max(0, $this->tokens[$first]->line - 1));
        return "<?php $this->declare$namespace$this->imports$lines$code";
    }

    private function qualify(string $name): string
    {
        return \ltrim("$this->namespace\\$name", '\\');
    }
}

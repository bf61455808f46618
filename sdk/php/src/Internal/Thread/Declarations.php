<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\ThreadException;

/** The classes, functions, constants and closures of one file, each cut out so that it compiles on its own. */
final class Declarations
{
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
    /** @var array<int, list<ClosureCode>> by the line of their keyword */
    public array $closures = [];

    /** @var array<string, self> */
    private static array $files = [];
    /** @var array<string, string> by kind and name, the source of each declaration that PHP took */
    private array $taken = [];
    private string $declare = '';
    private string $namespace = '';
    private string $imports = '';

    /**
     * Code that has no file, such as that of `php -r`, declares nothing.
     *
     * @throws ThreadException if the file cannot be taken apart
     */
    public static function of(string $file): self
    {
        if (!\extension_loaded('tokenizer')) {
            throw new ThreadException("a thread needs PHP's tokenizer extension, to read the task's code: enable it");
        }
        return self::$files[$file] ??= new self(new Tokens($file, Sources::read($file)));
    }

    private function __construct(private readonly Tokens $tokens)
    {
        $inside = -1;
        foreach ($tokens->list as $at => $token) {
            if ($token->is(\T_CLASS) && $tokens->at($tokens->firstOf($at) - 1, \T_NEW)) {
                $inside = \max($inside, $this->addAnonymous($at));
            } elseif ($token->is([\T_FUNCTION, \T_FN]) && $tokens->at($this->afterKeyword($at), '(')) {
                $this->closures[$token->line][] = new ClosureCode($tokens, $at, $this->header());
            } elseif ($at > $inside) {
                $inside = $this->add($at);
            }
        }
    }

    /** Takes what begins at a token outside any class or function, and returns its last token. */
    private function add(int $at): int
    {
        $tokens = $this->tokens;
        if ($tokens->at($at, \T_NAMESPACE)) {
            $this->namespace = $tokens->at($at + 1, '{') ? '' : $tokens->list[$at + 1]->text;
            $this->imports = '';
        } elseif ($tokens->at($at, \T_DECLARE) && \strtolower($tokens->list[$at + 2]->text) === 'strict_types') {
            $this->declare = $tokens->text($at, $tokens->closers[$at + 1]) . ';';
        } elseif ($tokens->at($at, \T_USE) && !$tokens->at($at + 1, '(')) {
            $last = $tokens->next($at, ';');
            $words = \array_slice($tokens->list, $at, $last - $at);
            $this->imports .= \implode(' ', \array_column($words, 'text')) . ';';
            return $last;
        } elseif ($tokens->at($at, \T_CONST)) {
            for ($end = $tokens->next($at, ';'); $at < $end; $at = $tokens->next($at + 1, ',', ';')) {
                $this->constants[] = $this->qualify($tokens->list[$at + 1]->text);
            }
        } elseif ($tokens->at($at, 'define', '\define') && $tokens->at($at + 2, \T_CONSTANT_ENCAPSED_STRING)) {
            $this->constants[] = \str_replace('\\\\', '\\', \substr($tokens->list[$at + 2]->text, 1, -1));
        } elseif ($tokens->at($at, \T_FUNCTION, ...self::TYPES) && $tokens->at($this->afterKeyword($at), \T_STRING)) {
            return $this->addNamed($at);
        }
        return $at;
    }

    /** Of several declarations under conditions, the one that PHP took wins. */
    private function addNamed(int $at): int
    {
        $tokens = $this->tokens;
        [$first, $last] = [$tokens->firstOf($at), $tokens->endOfBody($at)];
        $name = $this->qualify($tokens->list[$this->afterKeyword($at)]->text);
        $source = $this->header() . $tokens->margin($first) . $tokens->text($first, $last);
        if ($tokens->at($at, \T_FUNCTION)) {
            $declared = \function_exists($name) ? new \ReflectionFunction($name) : null;
            $taken = $this->isTaken("$name()", $declared?->getStartLine(), $at, $source);
            $this->functions[$name] = $taken ? $source : $this->functions[$name] ?? $source;
        } else {
            $exists = \class_exists($name, false) || \interface_exists($name, false) || \trait_exists($name, false);
            $declared = $exists ? new \ReflectionClass($name) : null;
            $taken = $this->isTaken($name, $declared?->getStartLine(), $at, $source);
            $key = \strtolower($name);
            $this->classes[$key] = $taken ? $source : $this->classes[$key] ?? $source;
        }
        return $last;
    }

    /** @param int|false|null $line where PHP says that the name is declared */
    private function isTaken(string $name, int|false|null $line, int $at, string $source): bool
    {
        if ($line !== $this->tokens->list[$at]->line) {
            return false;
        }
        $this->taken[$name] ??= $source;
        return $this->taken[$name] === $source ? true : throw new ThreadException(
            "$name is declared twice at {$this->tokens->file}:$line: give each declaration a line of its own",
        );
    }

    private function addAnonymous(int $at): int
    {
        $tokens = $this->tokens;
        $rest = $tokens->at($at + 1, '(') ? $tokens->closers[$at + 1] + 1 : $at + 1;
        $last = $tokens->endOfBody($rest);
        $name = 'Anonymous' . \md5("$tokens->file:$at");
        $head = \str_replace("\n", ' ', $tokens->text($tokens->firstOf($at), $at));
        $source = $this->header() . $tokens->margin($rest) . "$head $name " . $tokens->text($rest, $last);
        $lines = "{$tokens->list[$at]->line}-{$tokens->list[$last]->line}";
        $this->anonymous[$lines][] = [$this->qualify($name), $source];
        return $last;
    }

    private function afterKeyword(int $at): int
    {
        return $at + ($this->tokens->at($at + 1, '&') ? 2 : 1);
    }

    /** One line that opens a file, in which names mean what they mean at this point of the original. */
    private function header(): string
    {
        $namespace = $this->namespace === '' ? '' : "namespace $this->namespace;";
        return "<?php $this->declare$namespace$this->imports";
    }

    private function qualify(string $name): string
    {
        return \ltrim("$this->namespace\\$name", '\\');
    }
}

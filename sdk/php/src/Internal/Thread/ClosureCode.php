<?php

declare(strict_types=1);

namespace Wproto\Internal\Thread;

use Wproto\ThreadException;

/** The source of one anonymous function. */
final class ClosureCode
{
    /**
     * @param int $at its keyword, `function` or `fn`
     * @param string $header opens a file in which its names resolve
     */
    public function __construct(
        private readonly Tokens $tokens,
        private readonly int $at,
        private readonly string $header,
    ) {
    }

    /**
     * PHP knows only a closure's lines, so those that begin on one line are told apart by their signatures.
     *
     * @param string $path names the closure in an error
     * @throws ThreadException unless exactly one source fits
     */
    public static function find(\ReflectionFunction $closure, string $path): self
    {
        [$file, $line] = [(string) $closure->getFileName(), (int) $closure->getStartLine()];
        $bySource = [];
        foreach (Declarations::of($file)->closures[$line] ?? [] as $code) {
            if ($code->fits($closure)) {
                $bySource[$code->source()] = $code;
            }
        }
        return match (\count($bySource)) {
            1 => \array_values($bySource)[0],
            0 => throw new ThreadException(
                "$path is a closure whose source is not at $file:$line: it is in no file, or that has changed",
            ),
            default => throw new ThreadException(
                "$path is one of several closures that begin at $file:$line: give it a line of its own",
            ),
        };
    }

    public function name(): string
    {
        return "{$this->tokens->file}#$this->at";
    }

    /** A whole file, which returns the closure. */
    public function source(): string
    {
        $first = $this->tokens->firstOf($this->at);
        $code = $this->tokens->text($first, $this->endOf($this->at), $this->typeNames());
        return $this->header . $this->tokens->margin($first) . "return $code;";
    }

    /** The name of a static variable that is no longer what the source makes it, if the closure has one. */
    public function changedStatic(\ReflectionFunction $closure): ?string
    {
        $used = $closure->getClosureUsedVariables();
        $statics = \array_diff_key($closure->getStaticVariables(), $used);
        if ($statics === []) {
            return null;
        }
        $compile = static function (string $source, array $used): mixed {
            // @mago-expect analysis:less-specific-argument The name of a variable is never a number.
            \extract($used, \EXTR_SKIP);
            return eval($source);
        };
        /** @var \Closure(string, array<array-key, mixed>): \Closure $compile */
        $compile = \Closure::bind($compile, null, $closure->getClosureScopeClass()?->name);
        $fresh = new \ReflectionFunction($compile(\substr($this->source(), \strlen('<?php')), $used));
        $initial = $fresh->getStaticVariables();
        foreach ($statics as $name => $value) {
            if ($value !== ($initial[$name] ?? null)) {
                return (string) $name;
            }
        }
        return null;
    }

    /** Whether it names $this, or calls one of $scope's instance methods as in parent::run(). */
    public function needsThis(?\ReflectionClass $scope): bool
    {
        $tokens = $this->tokens;
        foreach ($this->ownTokens() as $at) {
            $isCall = $tokens->at($at, \T_DOUBLE_COLON) && $tokens->at($at + 2, '(')
                && \in_array(\strtolower($tokens->list[$at - 1]->text), ['self', 'static', 'parent'], true);
            $name = $isCall ? $tokens->list[$at + 1]->text : '';
            $isStatic = $scope !== null && $scope->hasMethod($name) && $scope->getMethod($name)->isStatic();
            if ($tokens->at($at, '$this') || ($isCall && !$isStatic)) {
                return true;
            }
        }
        return false;
    }

    /** Whether it depends on late static binding. */
    public function needsCalledClass(): bool
    {
        $tokens = $this->tokens;
        foreach ($this->ownTokens() as $at) {
            $isClass = $tokens->at($at + 1, \T_DOUBLE_COLON) || $tokens->at($at - 1, \T_NEW, \T_INSTANCEOF);
            $asks = $tokens->at($at, 'get_called_class', '\get_called_class');
            if ($asks || ($isClass && $tokens->at($at, \T_STATIC))) {
                return true;
            }
        }
        return false;
    }

    /** @return array<int, string> by token, code for each __CLASS__ and __TRAIT__, which are empty outside their type */
    private function typeNames(): array
    {
        $tokens = $this->tokens;
        $names = [];
        foreach ($this->ownTokens() as $at) {
            $type = $tokens->at($at, \T_CLASS_C, \T_TRAIT_C) ? $tokens->typeAround($at) : null;
            if ($type === null) {
                continue;
            }
            $isNamed = $tokens->at($type + 1, \T_STRING);
            $own = $isNamed ? "namespace\\{$tokens->list[$type + 1]->text}::class" : 'self::class';
            $isTrait = $tokens->at($type, \T_TRAIT);
            if ($tokens->at($at, \T_CLASS_C)) {
                $names[$at] = $isTrait ? '(self::class)' : "($own)";
            } elseif ($isTrait) {
                $names[$at] = "($own)";
            }
        }
        return $names;
    }

    private function fits(\ReflectionFunction $closure): bool
    {
        $tokens = $this->tokens;
        $opener = $tokens->next($this->at, '(');
        $after = $tokens->closers[$opener] + 1;
        $uses = [];
        if ($tokens->at($after, \T_USE)) {
            $uses = $this->variables($after, $tokens->closers[$after + 1]);
            $after = $tokens->closers[$after + 1] + 1;
        }
        $last = $this->endOf($this->at);
        $captured = \array_keys($closure->getClosureUsedVariables());
        // PHP puts an arrow function's end on the line of its last token, or of the next.
        $isArrow = $tokens->at($this->at, \T_FN);
        $fitsBody = $isArrow
            ? \array_diff($captured, $this->variables($after, $last)) === []
            : $captured === $uses && $tokens->list[$last]->line === $closure->getEndLine();
        return $fitsBody
            && $this->variables($opener, $tokens->closers[$opener]) === \array_column($closure->getParameters(), 'name')
            && $tokens->at($after, ':') === $closure->hasReturnType()
            && $tokens->at($this->at - 1, \T_STATIC) === $closure->isStatic();
    }

    /** @return list<string> the names of the variables between two tokens */
    private function variables(int $first, int $last): array
    {
        $names = [];
        for ($at = $first; $at <= $last; $at++) {
            if ($this->tokens->at($at, \T_VARIABLE, \T_STRING_VARNAME)) {
                $names[] = \ltrim($this->tokens->list[$at]->text, '$');
            }
        }
        return $names;
    }

    /** @return \Generator<int, int> its tokens, without the bodies of the classes that it declares */
    private function ownTokens(): \Generator
    {
        $classBodies = [];
        for ($at = $this->at, $last = $this->endOf($at); $at <= $last; $at++) {
            if ($this->tokens->at($at, \T_CLASS)) {
                $classBodies[$this->tokens->next($at, '{')] = true;
            }
            $at = isset($classBodies[$at]) ? $this->tokens->closers[$at] : $at;
            yield $at;
        }
    }

    /** The last token of the function, or anonymous class, whose keyword is here. */
    private function endOf(int $keyword): int
    {
        $tokens = $this->tokens;
        if (!$tokens->at($keyword, \T_FN)) {
            return $tokens->endOfBody($keyword);
        }
        // An arrow function's body goes on for as long as an expression can.
        $owed = [':' => 0, '=>' => 0];
        $at = $tokens->next($keyword, \T_DOUBLE_ARROW);
        while (true) {
            $at++;
            if ($tokens->at($at, \T_FN, \T_FUNCTION, \T_CLASS)) {
                $at = $this->endOf($at);
            } elseif ($tokens->at($at, '?', \T_YIELD)) {
                $owed[$tokens->at($at, '?') ? ':' : '=>']++;
            } elseif ($tokens->at($at, ':', '=>') && $owed[$tokens->list[$at]->text] > 0) {
                $owed[$tokens->list[$at]->text]--;
            } elseif ($tokens->at($at, ':', '=>', ',', ';', ')', ']', '}', \T_AS, \T_CLOSE_TAG)) {
                return $at - 1;
            } else {
                $at = $tokens->closers[$at] ?? $at;
            }
        }
    }
}

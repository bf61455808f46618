<?php

declare(strict_types=1);

namespace Wproto\Internal\Worker;

use Wproto\Internal\Wire\Failure;
use Wproto\Internal\Wire\Protocol;
use Wproto\Internal\Wire\Request;
use Wproto\Job;

/** A handler with its signature, which is reflected once. */
final class Method
{
    /** Whether some parameter tells objects from arrays, so that params must be decoded to objects. */
    public readonly bool $shaped;
    public readonly bool $wantsJob;
    /** @var list<Parameter> */
    private readonly array $parameters;
    /** @var array<string, array<string, true>> by parameter, the kinds of value that can be passed straight on */
    private readonly array $byName;
    /** @var list<array<string, true>> the same */
    private readonly array $byPosition;
    private readonly string $doc;

    public function __construct(public readonly string $name, public readonly \Closure $handler)
    {
        $function = new \ReflectionFunction($handler);
        $parameters = [];
        $shaped = false;
        $wantsJob = false;
        foreach ($function->getParameters() as $reflection) {
            $parameters[] = $parameter = new Parameter($reflection);
            if (!$parameter->canBeBound() && !$parameter->optional) {
                throw new \InvalidArgumentException(
                    "method $name: no JSON value fits $parameter->type \$$parameter->name; "
                    . 'use a scalar, array, object, mixed, a backed enum or Wproto\Blob',
                );
            }
            $shaped = $shaped || isset($parameter->kinds['object']);
            $wantsJob = $wantsJob || $parameter->isJob;
        }
        $direct = [];
        foreach ($parameters as $parameter) {
            if (!$parameter->isJob) {
                $kinds = $parameter->variadic ? [] : $parameter->kinds;
                if ($shaped && !isset($kinds['object'])) {
                    unset($kinds['array']);
                }
                if (!$parameter->takesBlob) {
                    unset($kinds['object']);
                }
                // A null could be an absent value.
                unset($kinds['NULL']);
                $direct[$parameter->name] = $kinds;
            }
        }
        $this->parameters = $parameters;
        $this->byName = $direct;
        $this->byPosition = \array_values($direct);
        $this->shaped = $shaped;
        $this->wantsJob = $wantsJob;
        $comment = (string) $function->getDocComment();
        $this->doc = \trim((string) \preg_replace(['~^/\*\*|\*/$~', '~^[ \t]*\* ?~m', '~^\s*@.*~ms'], '', $comment));
    }

    /**
     * Returns the handler's arguments.
     *
     * @return array<array-key, mixed>
     * @throws Failure
     */
    public function bind(Request $request, ?Job $job): array
    {
        if ($request->losses) {
            $this->refuseLosses($request);
        }
        $params = $request->params;
        $accepted = $request->named ? $this->byName : $this->byPosition;
        if (\count($params) !== \count($accepted) || ($request->shaped && !$this->shaped)) {
            return $this->convert($request, $job);
        }
        $args = [];
        foreach ($accepted as $key => $kinds) {
            $value = $params[$key] ?? null;
            if (!isset($kinds[\gettype($value)])) {
                return $this->convert($request, $job);
            }
            $args[] = $value;
        }
        if ($this->wantsJob) {
            foreach ($this->parameters as $position => $parameter) {
                if ($parameter->isJob) {
                    \array_splice($args, $position, 0, [$job]);
                }
            }
        }
        return $args;
    }

    /** @return array<string, mixed> the method's entry in the handshake */
    public function describe(): array
    {
        $params = [];
        foreach ($this->parameters as $parameter) {
            if (!$parameter->isJob) {
                $type = ($parameter->variadic ? '...' : '') . $parameter->type;
                $params[] = ['name' => $parameter->name, 'type' => $type, 'required' => !$parameter->optional];
            }
        }
        return ['name' => $this->name] + ($this->doc === '' ? [] : ['doc' => $this->doc]) + ['params' => $params];
    }

    /**
     * Binds params that need a default, a conversion or an error.
     *
     * @return array<array-key, mixed>
     */
    private function convert(Request $request, ?Job $job): array
    {
        $params = $request->params;
        $named = $request->named;
        $shaped = $request->shaped || $this->shaped;
        $args = [];
        $position = 0;
        foreach ($this->parameters as $parameter) {
            if ($parameter->variadic) {
                return $this->withRest($args, $parameter, $params, $named, $shaped);
            }
            $key = $named ? $parameter->name : $position;
            if ($parameter->isJob) {
                $args[$parameter->name] = $job;
            } elseif (\array_key_exists($key, $params)) {
                $args[$parameter->name] = $parameter->convert($params[$key], $shaped);
                unset($params[$key]);
                $position++;
            } elseif (!$parameter->optional) {
                throw Failure::param($parameter->name, 'is missing');
            }
        }
        if ($named || $params === []) {
            $this->refuseUnknown($params);
            return $args;
        }
        $given = $position + \count($params);
        throw new Failure(Protocol::INVALID_PARAMS, "invalid params: $this->name takes at most $position, got $given");
    }

    /**
     * Adds a variadic parameter's values: the params that are left by position, or the list under its name.
     *
     * @param array<string, mixed> $args
     * @param array<array-key, mixed> $params
     * @return list<mixed>
     */
    private function withRest(array $args, Parameter $rest, array $params, bool $named, bool $shaped): array
    {
        if ($named) {
            $values = $params[$rest->name] ?? [];
            unset($params[$rest->name]);
            $this->refuseUnknown($params);
            if (!\is_array($values) || !\array_is_list($values)) {
                throw Failure::param($rest->name, "must be a list of $rest->type");
            }
            $params = $values;
        }
        $list = [];
        foreach (\array_slice($this->parameters, 0, -1) as $parameter) {
            $list[] = \array_key_exists($parameter->name, $args) ? $args[$parameter->name] : $parameter->defaultValue();
        }
        foreach ($params as $value) {
            $list[] = $rest->convert($value, $shaped);
        }
        return $list;
    }

    /** @param array<array-key, mixed> $params */
    private function refuseUnknown(array $params): void
    {
        if ($params !== []) {
            throw Failure::param((string) \array_key_first($params), "is not a parameter of $this->name");
        }
    }

    /** Lets through only an integer outside 64 bits whose parameter takes it as a float. */
    private function refuseLosses(Request $request): void
    {
        $parameters = \array_column($this->parameters, null, 'name');
        foreach ($request->losses as $key => $loss) {
            $name = $request->named ? (string) $key : $this->nameAt((int) $key);
            if ($loss->digits === null || ($parameters[$name] ?? null)?->takesAsFloat($loss->digits) !== true) {
                throw Failure::lossy($name, $loss->cause);
            }
        }
    }

    /** The parameter that takes the param at this position, or the last one. */
    private function nameAt(int $position): string
    {
        return \array_keys($this->byName)[$position] ?? \array_key_last($this->byName) ?? (string) $position;
    }
}

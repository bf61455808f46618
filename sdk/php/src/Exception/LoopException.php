<?php

declare(strict_types=1);

namespace Wproto\Exception;

/** The loop was asked for something it cannot do, such as next() outside a fiber or a wait that can never end. */
class LoopException extends \RuntimeException
{
}

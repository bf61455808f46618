<?php

declare(strict_types=1);

namespace Wproto;

/** A thread could not be started or controlled. */
final class ThreadException extends \RuntimeException
{
}

<?php

declare(strict_types=1);

namespace Wproto\Tests;

enum Size: string
{
    case Small = 's';
    case Large = 'l';
}

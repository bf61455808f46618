<?php

declare(strict_types=1);

namespace Wproto\Tests;

use PHPUnit\Framework\TestCase;
use Wproto\Blob;
use Wproto\Exception\JobException;
use Wproto\Internal\Wire\Failure;
use Wproto\Worker;

/** What a handler gives arrives exact, or its job fails and names the place. Every mode has the one encoder. */
final class UntidyValueTest extends TestCase
{
    public static function refused()
    {
        $partly = new class {
            public $id = 1;
            protected $total = 2;
        };
        $storage = new \SplObjectStorage();
        $storage[$partly] = 1;
        $cycle = new \stdClass();
        $cycle->next = $cycle;
        $labelled = new class ([1]) extends \ArrayObject {
            public $label = 'lost';
        };
        return [
            'NaN' => [['rows' => [1, ['unit price' => NAN]]], 'result.rows[1]["unit price"] is the float NaN'],
            'infinity' => [(object) ['a' => -INF], 'result.a is the float -INF'],
            'bytes' => [["\xff"], 'result[0] is a string that is not UTF-8'],
            'bytes in a key' => [[["\xff" => 1]], 'result[0] has a key that is not UTF-8'],
            'resource' => [['file' => STDIN], 'result.file is a resource (stream)'],
            'partly private' => [['order' => $partly], 'result.order (class@anonymous) has the property $total'],
            'private, cast' => [(object) (array) $partly, 'result (stdClass) has the property $total'],
            'exception' => [[new \Exception('x')], 'result[0] (Exception) has the property $message, which is not'],
            'date with more' => [new class extends \DateTimeImmutable {
                private $locale = 'de';
            }, 'result (DateTimeImmutable@anonymous) has the property $locale, which is not public'],
            'storage' => [[$storage], 'result[0] (SplObjectStorage) keeps its state inside PHP'],
            'queue' => [new class extends \SplQueue {
                public $name = 'mail';
            }, 'result (SplQueue@anonymous) keeps its state inside PHP'],
            'labelled list' => [$labelled, 'has properties beside its elements'],
            'within a list object' => [new \ArrayObject([$storage]), 'result[0] (SplObjectStorage)'],
            'within a JsonSerializable' => [[self::serializable(fn () => ['a' => NAN])], 'result[0].a is the float'],
            'cycle' => [$cycle, 'result.next (stdClass) holds itself'],
        ];
    }

    /** @dataProvider refused */
    public function testReturnsWhatJsonWouldChange($value, $message)
    {
        $this->expectExceptionObject(new JobException($message, -32044));
        self::call(fn () => $value);
    }

    public function testReturnsAnArrayThatHoldsItself()
    {
        $this->expectExceptionObject(new JobException('(array) holds itself', -32044));
        self::call(function () {
            $list = [1];
            $list[] = &$list;
            return $list;
        });
    }

    public function testYieldsWhatJsonWouldChange()
    {
        $this->expectExceptionObject(new JobException('result[2].price is the float NaN', -32044));
        self::call(fn () => yield from [1, 2, ['price' => NAN]]);
    }

    public function testStartsWithWhatJsonWouldChange()
    {
        $this->expectExceptionMessage('the start-up value has no JSON form: args.rate is the float NaN');
        (new Worker())->handle('m', fn () => 1)->call('m', args: ['rate' => NAN]);
    }

    public function testReturnsObjectsThatHaveAForm()
    {
        $record = new class {
            public $size = Size::Large;
        };
        $date = new \DateTimeImmutable('2020-01-02 UTC');
        $value = [$record, $record, new \ArrayObject([1, 2]), new \ArrayIterator(['a' => 1]), PHP_INT_MAX, $date];
        $form = [['size' => 'l'], ['size' => 'l'], [1, 2], ['a' => 1], PHP_INT_MAX, (array) $date];
        $this->assertSame($form, self::call(fn () => $value));
    }

    public function testReturnsAGetterThatCounts()
    {
        $reads = 0;
        $counter = self::serializable(function () use (&$reads) {
            return [++$reads, new \stdClass(), new Blob('x'), json_encode(new Blob('x'))];
        });
        $this->assertEquals([1, [], new Blob('x'), '"eA=="'], self::call(fn () => $counter));
        $this->assertSame(1, $reads);
    }

    public function testReturnsAJsonSerializableThatThrows()
    {
        $this->expectExceptionObject(new JobException('the connection is closed', -32000));
        self::call(fn () => [self::serializable(fn () => throw new \LogicException('the connection is closed'))]);
    }

    public function testYieldsOneVariableThatItRefills()
    {
        $items = self::call(function &() {
            $row = new \stdClass();
            $item = ['row' => $row, 'n' => &$n];
            for ($n = 0; $n < 2; $n++) {
                $row->n = $n;
                yield $item;
            }
        });
        $this->assertSame([['row' => ['n' => 0], 'n' => 0], ['row' => ['n' => 1], 'n' => 1]], $items);
    }

    public function testThrowsALongChainOfCauses()
    {
        $error = new \RuntimeException('the root');
        foreach (range(1, 40) as $try) {
            $error = new \RuntimeException("try $try", 0, $error);
        }
        $this->assertStringContainsString('the root', Failure::of($error)->toJson(1 << 20, 512));
    }

    private static function call($handler)
    {
        return (new Worker())->handle('m', $handler)->call('m');
    }

    private static function serializable($form)
    {
        return new class ($form) implements \JsonSerializable {
            public function __construct(private $form)
            {
            }

            public function jsonSerialize(): mixed
            {
                return ($this->form)();
            }
        };
    }
}

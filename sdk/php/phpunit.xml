<?xml version="1.0"?>
<phpunit bootstrap="tests/bootstrap.php" cacheResult="false" failOnRisky="true" failOnWarning="true">
    <php>
        <ini name="memory_limit" value="-1"/>
    </php>
    <testsuites>
        <testsuite name="wproto">
            <directory>tests</directory>
        </testsuite>
    </testsuites>
</phpunit>

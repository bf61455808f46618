<?xml version="1.0"?>
<phpunit bootstrap="tests/bootstrap.php" cacheResult="false" failOnRisky="true" failOnWarning="true"
         failOnSkipped="true" convertDeprecationsToExceptions="true">
    <testsuites>
        <testsuite name="wproto">
            <directory>tests</directory>
        </testsuite>
    </testsuites>
</phpunit>

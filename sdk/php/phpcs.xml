<?xml version="1.0"?>
<ruleset name="wproto">
    <file>../..</file>
    <exclude-pattern>*/(vendor|node_modules)/*</exclude-pattern>
    <arg name="extensions" value="php"/>
    <arg value="s"/>
    <rule ref="PSR12"/>
</ruleset>

<!-- The tests break connections on purpose, and the libraries would log each one. -->
<configuration>
  <root level="OFF"/>
</configuration>

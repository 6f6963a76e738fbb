-- A script that runs `traffic hold` under sbx. It prints how many connections opened, and then the
-- resident kilobytes of the launcher, init and the service together.
return function(client)
  return ([[
    coproc HELD { exec %s; }
    read -r opened <&"${HELD[0]}"
    ps -o rss= -p "$HELD_PID" --ppid "$HELD_PID" | awk -v n=$opened '{ k += $1 } END { print n, k }'
    echo >&"${HELD[1]}"; wait]]):format(client)
end

-- No ARGV. Does for idle topics what a publish does when a dedup window begins.
forget()
return 0

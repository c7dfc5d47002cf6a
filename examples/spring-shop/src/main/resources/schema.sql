create table if not exists orders (item varchar(100));
create table if not exists audit (event varchar(200));
